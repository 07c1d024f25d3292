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

// As reads a value with encoding/json. Numbers in an `any` are json.Number. A struct must name
// every member, so that writing it back drops none.
func As[T any](v *Value) (result T) {
	text := v.String()
	if hasLoneSurrogate(text) {
		v.fail(loneSurrogate)
	}
	if v.Kind() == Null {
		switch target := reflect.TypeFor[T](); target.Kind() {
		case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		default:
			v.fail("is null, not %s", target)
		}
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&result); err != nil {
		v.fail("does not fit %T: %v", result, err)
	}
	return result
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
