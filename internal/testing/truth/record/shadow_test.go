package record

import (
	"slices"
	"testing"
)

func TestShadowStackJump(t *testing.T) {
	const pc = 0x999
	tests := []struct {
		name        string
		top         frameKind
		via         op
		pc, sp      Word
		want        []Word
		switchBegan int
	}{
		{"return", callFrame, opReturn, 0x300, 800, []Word{0x300, 0x200, 0x100}, 0},
		{"return by jump", callFrame, opIndirectJump, 0x300, 800, []Word{0x300, 0x200, 0x100}, 0},
		{"millicode return", millicodeFrame, opIndirectJump, 0x300, 768, []Word{0x300, 0x200, 0x100}, 0},
		{"tail call", callFrame, opIndirectJump, pc, 800, []Word{pc, 0x300, 0x200, 0x100}, 0},
		{"jump table", callFrame, opIndirectJump, pc, 768, []Word{pc, 0x300, 0x200, 0x100}, 0},
		{"longjmp", callFrame, opIndirectJump, pc, 900, []Word{pc, 0x100}, 30},
		{"landing pad in the caller", callFrame, opReturn, pc, 800, []Word{pc, 0x200, 0x100}, 30},
		{"landing pad at the return address", callFrame, opReturn, 0x300, 900, []Word{0x300, 0x100}, 30},
	}
	for _, test := range tests {
		var s shadowStack
		s.push(callFrame, 0x100, 1000, 10)
		s.push(callFrame, 0x200, 900, 20)
		s.push(test.top, 0x300, 800, 30)
		began := s.jump(test.via, test.pc, test.sp)
		if got := s.trace(test.pc); !slices.Equal(got, test.want) || began != test.switchBegan {
			t.Errorf("%s: got %v and step %d, want %v and step %d", test.name, got, began, test.want, test.switchBegan)
		}
	}
}
