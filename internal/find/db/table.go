package db

import "slices"

// Table holds records in memory. The zero value is empty.
type Table struct {
	families map[familyID][]Record
}

type familyID struct {
	kind   Kind
	family Key
}

// Get returns a key's record, which is empty if there is none.
func (t *Table) Get(kind Kind, k Key) Record {
	family := t.families[familyID{kind, k.family()}]
	if i := indexOf(family, k); i >= 0 {
		return family[i]
	}
	return Record{}
}

// Nearby returns find records for the key's layer at near batch and image sizes, the nearest first.
func (t *Table) Nearby(k Key) []Record { return nearby(k, t.families[familyID{Find, k.family()}]) }

// add appends a record. If the table has one for that key already, Get goes on returning the earlier one.
func (t *Table) add(r Record) {
	if t.families == nil {
		t.families = map[familyID][]Record{}
	}
	id := familyID{r.Kind, r.Key.family()}
	t.families[id] = append(t.families[id], r)
}

func (t *Table) remove(kind Kind, k Key) {
	id := familyID{kind, k.family()}
	t.families[id] = slices.DeleteFunc(t.families[id], func(r Record) bool { return r.Key == k })
	if len(t.families[id]) == 0 {
		delete(t.families, id)
	}
}

func indexOf(family []Record, k Key) int {
	return slices.IndexFunc(family, func(r Record) bool { return r.Key == k })
}
