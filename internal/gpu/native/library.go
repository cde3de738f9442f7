//go:build linux && cgo

package native

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

static const char *library_path(void *library) {
	struct link_map *map;
	return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}
*/
import "C"

import (
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/pkg/errors"
)

// LoaderPath stands, in a list of directories, for wherever the system's loader looks.
const LoaderPath = ""

// ErrNotFound means that a library is not installed. One that is there and does not
// load gives another error.
var ErrNotFound = errors.New("library not found")

// Library is an open shared library. It is never closed.
type Library struct {
	Path   string
	handle unsafe.Pointer
}

// Open returns the first of the libraries that it finds, going through all of the names
// in each directory in turn. It never passes over a broken one for another installation.
func Open(dirs []string, names ...string) (*Library, error) {
	for _, dir := range dirs {
		for _, name := range names {
			path := filepath.Join(dir, name)
			if _, err := os.Stat(path); dir != LoaderPath && err != nil {
				continue
			}
			library, err := open(path)
			if err == nil {
				return library, nil
			}
			// The loader names the file that it missed, which may be a dependency.
			if dir != LoaderPath || !strings.HasPrefix(err.Error(), name+": cannot open") {
				return nil, errors.Wrapf(err, "%s does not load", path)
			}
		}
	}
	places := slices.Clone(dirs)
	if i := slices.Index(places, LoaderPath); i >= 0 {
		places[i] = "the loader's path"
	}
	return nil, errors.Wrapf(ErrNotFound, "looked for %s in %s", strings.Join(names, ", "), strings.Join(places, ", "))
}

func open(path string) (*Library, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	// dlerror is per thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	handle := C.dlopen(name, C.RTLD_LAZY|C.RTLD_LOCAL)
	if handle == nil {
		return nil, errors.New(C.GoString(C.dlerror()))
	}
	return &Library{filepath.Clean(C.GoString(C.library_path(handle))), handle}, nil
}

// Function is a library's function: its name, and once bound its address.
type Function struct {
	Name    string
	Address unsafe.Pointer
}

// Named returns a function that is yet to be bound.
func Named(name string) Function { return Function{Name: name} }

// Bind looks up every Function in the struct that table points to, and in those it embeds.
func (l *Library) Bind(table any) error {
	for _, f := range Functions(table) {
		name := C.CString(f.Name)
		f.Address = C.dlsym(l.handle, name)
		C.free(unsafe.Pointer(name))
		if f.Address == nil {
			return errors.Errorf("%s has no function %s", l.Path, f.Name)
		}
	}
	return nil
}

// Functions yields the Function fields of the struct that table points to, by field name.
func Functions(table any) iter.Seq2[string, *Function] {
	return func(yield func(string, *Function) bool) {
		value := reflect.ValueOf(table).Elem()
		for _, field := range reflect.VisibleFields(value.Type()) {
			f, ok := value.FieldByIndex(field.Index).Addr().Interface().(*Function)
			if ok && !yield(field.Name, f) {
				return
			}
		}
	}
}
