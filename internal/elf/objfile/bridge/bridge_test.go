package bridge

import (
	"reflect"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/module"
)

func TestPublicTypesWrapOneField(t *testing.T) {
	for public, inner := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[module.Module](): reflect.TypeFor[objfile.Handle](),
		reflect.TypeFor[module.Store]():  reflect.TypeFor[objfile.Store](),
		reflect.TypeFor[module.Space]():  reflect.TypeFor[Ranges](),
	} {
		if public.NumField() != 1 || public.Field(0).Type != inner {
			t.Errorf("%v must have one field, of type %v", public, inner)
		}
	}
}
