package upcaster

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// A Value is a JSON value that is edited in place. It stays text until a step looks inside, so
// whatever the step leaves alone is exact.
//
// Like those of reflect.Value, its methods panic if it is not what they need. That fails the one
// record, with the step's line and the value's place.
type Value struct {
	// Empty once something inside has been edited.
	text   string
	parent *Value
	inside *container
}

// A Kind is one of JSON's types.
type Kind string

// The kinds of value.
const (
	Null   Kind = "null"
	Bool   Kind = "a boolean"
	Number Kind = "a number"
	String Kind = "a string"
	Array  Kind = "an array"
	Object Kind = "an object"
)

type container struct {
	kind    Kind
	items   []*Value
	members []member
	// The members' positions, once there are too many to search.
	positions map[string]int
}

type member struct {
	name, quoted string
	// Nil once deleted, so that the others keep their positions.
	value *Value
}

const absent, repeated = -1, -2

// New makes a Value of anything that encoding/json can write.
func New(value any) *Value { return &Value{text: encode(value)} }

// Kind returns the value's type.
func (v *Value) Kind() Kind {
	if v.inside != nil {
		return v.inside.kind
	}
	switch v.text[0] {
	case '{':
		return Object
	case '[':
		return Array
	case '"':
		return String
	case 't', 'f':
		return Bool
	case 'n':
		return Null
	}
	return Number
}

// String returns the value as JSON. [Value.Text] reads a string.
func (v *Value) String() string {
	if v.text != "" {
		return v.text
	}
	return view(v.appendTo(nil))
}

// Replace puts a copy of value in the place of this one.
func (v *Value) Replace(value any) {
	text := encode(value)
	v.edited()
	v.text, v.inside = text, nil
}

// Has reports whether an object has this member.
func (v *Value) Has(name string) bool { return v.find(name) != absent }

// Get returns an object's member, which must exist.
func (v *Value) Get(name string) *Value {
	position := v.find(name)
	if position == absent {
		v.fail("has no member %q", name)
	}
	return v.inside.members[position].value
}

// Set gives an object's member a copy of value, and returns that copy.
func (v *Value) Set(name string, value any) *Value {
	child := &Value{text: encode(value), parent: v}
	if position := v.find(name); position != absent {
		v.inside.members[position].value = child
	} else {
		v.inside.members = append(v.inside.members, member{name, quote(name), child})
		v.inside.index(len(v.inside.members) - 1)
	}
	v.edited()
	return child
}

// Delete removes an object's member and returns it, or nil if there is none.
func (v *Value) Delete(name string) *Value {
	position := v.find(name)
	if position == absent {
		return nil
	}
	value := v.inside.members[position].value
	v.inside.members[position].value = nil
	delete(v.inside.positions, name)
	v.edited()
	return value
}

// Rename renames an object's member, and reports whether there was one. It overwrites nothing.
func (v *Value) Rename(from, to string) bool {
	position := v.find(from)
	if position == absent || from == to {
		return position != absent
	}
	if v.Has(to) {
		v.fail("has both %q and %q; delete one before renaming", from, to)
	}
	member := &v.inside.members[position]
	member.name, member.quoted = to, quote(to)
	delete(v.inside.positions, from)
	v.inside.index(position)
	v.edited()
	return true
}

// Members yields, in order, the members that an object has when the loop starts.
func (v *Value) Members() iter.Seq2[string, *Value] {
	inside := v.as(Object)
	return func(yield func(string, *Value) bool) {
		for position := range len(inside.members) {
			member := inside.members[position]
			if member.value != nil && !yield(member.name, member.value) {
				return
			}
		}
	}
}

// Items returns an array's items, which can be edited in place. To remove or reorder some, pass
// the changed slice to [Value.Replace].
func (v *Value) Items() []*Value { return append([]*Value{}, v.as(Array).items...) }

// Len returns the length of an array.
func (v *Value) Len() int { return len(v.as(Array).items) }

// At returns an array's item.
func (v *Value) At(index int) *Value { return v.as(Array).items[index] }

// Append adds a copy of value to an array, and returns that copy.
func (v *Value) Append(value any) *Value {
	inside, child := v.as(Array), &Value{text: encode(value), parent: v}
	inside.items = append(inside.items, child)
	v.edited()
	return child
}

func (v *Value) edited() {
	for ; v != nil && v.text != ""; v = v.parent {
		if v.inside != nil {
			v.text = ""
		}
	}
}

func (v *Value) expect(kind Kind) {
	if v.Kind() != kind {
		v.fail("is %s, not %s", v.Kind(), kind)
	}
}

func (v *Value) as(kind Kind) *container {
	v.expect(kind)
	if v.inside == nil {
		v.open()
	}
	return v.inside
}

func (v *Value) find(name string) int {
	inside, found := v.as(Object), absent
	if inside.positions == nil && len(inside.members) > 32 {
		inside.positions = make(map[string]int, len(inside.members))
		for position := range inside.members {
			inside.index(position)
		}
	}
	if inside.positions == nil {
		for position := range inside.members {
			if member := &inside.members[position]; member.name != name || member.value == nil {
				continue
			} else if found == absent {
				found = position
			} else {
				found = repeated
			}
		}
	} else if position, has := inside.positions[name]; has {
		found = position
	}
	if found == repeated {
		v.fail("has the member %q more than once", name)
	}
	return found
}

func (c *container) index(position int) {
	member := c.members[position]
	if c.positions == nil || member.value == nil {
		return
	}
	if _, has := c.positions[member.name]; has {
		position = repeated
	}
	c.positions[member.name] = position
}

func (v *Value) fail(format string, arguments ...any) {
	var path []string
	for ; v.parent != nil && v.parent.inside != nil; v = v.parent {
		if index := slices.Index(v.parent.inside.items, v); index >= 0 {
			path = append(path, strconv.Itoa(index))
		}
		for _, member := range v.parent.inside.members {
			if member.value == v {
				path = append(path, member.name)
			}
		}
	}
	slices.Reverse(path)
	place := "the value"
	if len(path) > 0 {
		place = "`/" + strings.Join(path, "/") + "`"
	}
	panic(place + " " + fmt.Sprintf(format, arguments...))
}
