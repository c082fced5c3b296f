package doctor

import (
	"cmp"
	"maps"
	"slices"

	"example.com/unspool/internal/stacks"
	"example.com/unspool/module"
)

// A seenModule is a module of the capture.
type seenModule struct {
	handle   *module.Module
	name     string
	frames   int
	examined *exam // nil until it is needed
}

func (m *seenModule) exam() *exam {
	if m.examined == nil {
		m.examined = examine(m.handle, m.name)
	}
	return m.examined
}

// examOf returns the exam of a site's module, which must not be nil.
func (d *diagnosis) examOf(site *stacks.Site) *exam { return d.noteModule(&site.Mapping).exam() }

// noteModule makes sure that the report lists the module of a mapping, and returns it.
func (d *diagnosis) noteModule(mapping *module.Mapping) *seenModule {
	m := d.modules[mapping.Module]
	if m == nil {
		m = &seenModule{handle: mapping.Module, name: mapping.Name}
		d.modules[mapping.Module] = m
		d.moduleOrder = append(d.moduleOrder, m)
	}
	return m
}

// noteMappedModules notes every module that is mapped, whether or not it was on a
// stack, and lets go of the address spaces.
func (d *diagnosis) noteMappedModules() {
	for _, pid := range slices.Sorted(maps.Keys(d.spaces)) {
		for mapping := range d.spaces[pid].All() {
			if mapping.Module != nil {
				d.noteModule(&mapping)
			}
		}
	}
	clear(d.spaces)
}

// listModules returns Report.Modules. It lists a file once, though each process may
// have its own handle.
func (d *diagnosis) listModules() []Module {
	type file struct {
		name    string
		buildID module.BuildID
		usable  bool
	}
	var list []Module
	indexOf := map[file]int{}
	for _, m := range d.moduleOrder {
		info, err := m.handle.Info()
		key := file{name: cmp.Or(m.name, info.Path), buildID: info.BuildID, usable: err == nil}
		if _, listed := indexOf[key]; !listed {
			indexOf[key] = len(list)
			list = append(list, m.exam().report(d.practice))
		}
		list[indexOf[key]].Frames += m.frames
	}
	slices.SortStableFunc(list, func(a, b Module) int {
		return cmp.Or(cmp.Compare(b.Frames, a.Frames), cmp.Compare(a.Name, b.Name))
	})
	return list
}
