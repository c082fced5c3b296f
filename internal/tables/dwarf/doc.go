// Package dwarf resolves addresses to functions, inlined calls and lines with
// DWARF 2 to 5. Packages sourceline and symbol are its public faces.
//
// DWARF describes each source file in a unit: a tree of entries, each with a tag
// and attributes, and a line program that maps addresses to lines. A program's
// DWARF can take gigabytes, of which a backtrace needs very little, so a [Table]
// reads it in steps, each the first time that a lookup needs it:
//
//  1. which unit covers each address, from .debug_aranges (unitmap.go);
//  2. that unit's lines (lineprogram.go, lines.go) and functions (code.go);
//  3. the calls that are inlined into the function at the address (body.go);
//  4. the name (function.go, language.go, scope.go, parameters.go) and path
//     (linefiles.go) of each frame.
//
// Each part is then published through an atomic pointer. A lookup that finds its
// parts ready takes no lock, reads no section and allocates nothing. After many
// lookups, most go straight to step 3 (shortcut.go).
//
// Units are decoded in parallel: steps 2 to 4 hold only the lock of the unit that
// covers the address. Their entries may refer to any other unit, so what is read on
// the way (sections, headers, abbreviations, scopes) has locks of its own. Nothing
// that holds one of those asks for a unit's, so that there is no cycle (shared.go).
//
// The calls that a function makes are read only for tail calls (callsite.go).
//
// The encoding is decoded by section.go, unit.go, abbrev.go, form.go, entry.go,
// walk.go and ranges.go. Entries may also lie in other files: in a supplement,
// which holds what dwz found common to several programs, or in a split unit,
// which -gsplit-dwarf leaves in a .dwo or .dwp file (split.go).
//
// Section numbers in comments are those of the DWARF 5 standard.
package dwarf
