package upcaster

// Between JSON and Go's types. Where encoding/json would drop or patch something, these panic.

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

const loneSurrogate = "has half of a surrogate pair, which a Go string cannot hold"

// Text reads a string.
func (v *Value) Text() string {
	v.expect(String)
	text, isText := unquote(v.text)
	if !isText {
		v.fail(loneSurrogate)
	}
	return text
}

// Bool reads a boolean.
func (v *Value) Bool() bool {
	v.expect(Bool)
	return v.text == "true"
}

// Int reads an integer. For a larger one, use As[*big.Int].
func (v *Value) Int() int64 {
	v.expect(Number)
	number, err := strconv.ParseInt(v.text, 10, 64)
	if err != nil {
		v.fail("is %.40s, which is no int64; use Float or As[*big.Int]", v.text)
	}
	return number
}

// Float reads a number as the nearest float64.
func (v *Value) Float() float64 {
	v.expect(Number)
	number, err := strconv.ParseFloat(v.text, 64)
	if err != nil {
		v.fail("is %.40s, which is beyond float64; use As[json.Number]", v.text)
	}
	return number
}

// As reads a value with encoding/json. Numbers in an `any` are json.Number. T must hold all of the
// value, so that writing it back loses nothing.
func As[T any](v *Value) (result T) {
	text := v.String()
	if hasLoneSurrogate(text) {
		v.fail(loneSurrogate)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&result); err != nil {
		v.fail("does not fit %T: %v", result, err)
	}
	if again, err := json.Marshal(&result); err == nil && string(again) != text {
		v.expectWithin(&Value{text: string(again)}, reflect.TypeFor[T]())
	}
	return result
}

// expectWithin fails at the first part of a value that its copy in a Go type has lost.
func (v *Value) expectWithin(copied *Value, holder reflect.Type) {
	switch kind := v.Kind(); {
	case kind == Null && copied.Kind() != Null:
		v.fail("is null, which %s would turn into %.40s; use a pointer", holder, copied)
	case kind != copied.Kind():
		// The type converts it on purpose.
	case kind == Number && significant(v.text) != significant(copied.text):
		v.fail("is %.40s, which %s would round; use Float or json.Number", v.text, holder)
	case kind == Array && v.Len() != copied.Len():
		v.fail("has %d items, and %s holds %d; use a slice", v.Len(), holder, copied.Len())
	case kind == Array:
		for index := range v.Len() {
			v.At(index).expectWithin(copied.At(index), holder)
		}
	case kind == Object:
		for name, member := range v.Members() {
			if !copied.Has(name) {
				member.fail("would be lost by %s; tag a field `json:%q`, without omitempty", holder, name)
			}
			member.expectWithin(copied.Get(name), holder)
		}
	}
}

// significant returns those of a number's digits that count.
func significant(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

// MarshalJSON lets a Value be part of what [Value.Set] and the like are given.
func (v Value) MarshalJSON() ([]byte, error) {
	text := v.String()
	bytes := []byte(text)
	// In lower case, marshal would take this for a patch.
	for at, digits := range escapes(text) {
		if digits == "fffd" {
			bytes[at+2] = 'F'
		}
	}
	return bytes, nil
}

func encode(value any) string {
	switch value := value.(type) {
	case *Value:
		if value != nil {
			return value.String()
		}
	case string:
		return quote(value)
	case bool:
		return strconv.FormatBool(value)
	case int:
		return strconv.Itoa(value)
	case int64:
		return strconv.FormatInt(value, 10)
	case float64:
		if size := math.Abs(value); size == 0 || size >= 1e-6 && size < 1e21 {
			text := strconv.FormatFloat(value, 'f', -1, 64)
			if value == math.Trunc(value) {
				text += ".0"
			}
			return text
		}
	}
	return marshal(value)
}

func marshal(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if value != nil {
		// Only through a pointer are methods such as big.Int's found.
		pointer := reflect.New(reflect.TypeOf(value))
		pointer.Elem().Set(reflect.ValueOf(value))
		value = pointer.Interface()
	}
	if err := encoder.Encode(value); err != nil {
		panic("this cannot be written as JSON: " + err.Error())
	}
	text := strings.TrimSuffix(out.String(), "\n")
	// encoding/json writes this escape only in place of a stray byte.
	isPatched := false
	for _, digits := range escapes(text) {
		isPatched = isPatched || digits == "fffd"
	}
	if isPatched || !utf8.ValidString(text) {
		panic("a string that is not UTF-8 cannot be written as JSON; cut strings between characters")
	}
	return text
}
