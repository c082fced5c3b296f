package textio

import "testing"

func TestJSONString(t *testing.T) {
	// Quoting, controls and reordering; then a no-break space and a tag, which
	// are merely unprintable; then a genuine U+FFFD and an invalid byte.
	const input = "é\"\\\n\x7f\u202e\u2028" + "\u00a0\U000e0001" + "\ufffd\xff"
	const always = `"é\"\\\u000a\u007f\u202e\u2028`
	for escapes, want := range map[JSONEscapes]string{
		{}:                   always + "\u00a0\U000e0001" + "\ufffd\ufffd\"",
		{Unprintable: true}:  always + `\u00a0\udb40\udc01` + "\ufffd\ufffd\"",
		{InvalidBytes: true}: always + "\u00a0\U000e0001" + "\ufffd" + `\udcff"`,
	} {
		if got := string(escapes.AppendString(nil, input)); got != want {
			t.Errorf("%+v: got %s, want %s", escapes, got, want)
		}
	}
}
