package upcaster

// Splitting valid JSON into values, and joining them again.

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

func parse(record []byte) (*Value, error) {
	if !utf8.Valid(record) {
		return nil, errors.New("the record is not UTF-8; convert it in a Bytes step")
	}
	text := trim(view(record))
	if bytes := []byte(text); !json.Valid(bytes) {
		return nil, fmt.Errorf("the record is not JSON: %w", json.Unmarshal(bytes, new(any)))
	}
	return &Value{text: text}, nil
}

func trim(record string) string {
	return strings.Trim(strings.TrimPrefix(record, "\uFEFF"), " \t\r\n")
}

// open splits an object or an array, one level deep.
func (v *Value) open() {
	inside := &container{kind: v.Kind()}
	if inside.kind == Object {
		inside.members = make([]member, 0, 12)
	}
	for text, rest := next(v.text[1:]); text != ""; text, rest = next(rest) {
		child := &Value{text: text, parent: v}
		if inside.kind == Array {
			inside.items = append(inside.items, child)
			continue
		}
		child.text, rest = next(rest)
		name, isText := unquote(text)
		if !isText {
			// It goes by its spelling, after a byte that no other name has.
			name = "\xff" + text
		}
		inside.members = append(inside.members, member{name, text, child})
	}
	v.inside = inside
}

// next returns the next name or value within a container, or nothing at its end.
func next(text string) (value, rest string) {
	start := 0
	for text[start] <= ' ' || text[start] == ',' || text[start] == ':' {
		start++
	}
	for end, depth := start, 0; ; end++ {
		switch text[end] {
		case '"':
			for end++; text[end] != '"'; end++ {
				if text[end] == '\\' {
					end++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return text[start:end], text[end:]
			}
		case ',', ':', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return text[start:end], text[end:]
			}
		}
	}
}

func (v *Value) appendTo(out []byte) []byte {
	if v.text != "" {
		return append(out, v.text...)
	}
	brackets := "[]"
	if v.inside.kind == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for _, item := range v.inside.items {
		out = append(item.appendTo(out), ',')
	}
	for _, member := range v.inside.members {
		if member.value != nil {
			out = append(append(out, member.quoted...), ':')
			out = append(member.value.appendTo(out), ',')
		}
	}
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, brackets[1])
}

// unquote also reports whether a Go string can hold the text.
func unquote(quoted string) (string, bool) {
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], true
	}
	var text string
	err := json.Unmarshal([]byte(quoted), &text)
	return text, err == nil && !hasLoneSurrogate(quoted)
}

func quote(text string) string {
	for index := range len(text) {
		if char := text[index]; char < ' ' || char > '~' || char == '"' || char == '\\' {
			return marshal(text)
		}
	}
	return `"` + text + `"`
}

// escapes yields the offset and the four digits of each \u escape.
func escapes(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for at := 0; ; at += 2 {
			skipped := strings.IndexByte(text[at:], '\\')
			if at += skipped; skipped < 0 || text[at+1] == 'u' && !yield(at, text[at+2:at+6]) {
				return
			}
		}
	}
}

func hasLoneSurrogate(text string) bool {
	lowDueAt := -1
	for at, digits := range escapes(text) {
		unit, _ := strconv.ParseUint(digits, 16, 16)
		isSurrogate := utf16.IsSurrogate(rune(unit))
		switch isLow := isSurrogate && unit >= 0xDC00; {
		case isLow && at == lowDueAt:
			lowDueAt = -1
		case isLow || lowDueAt >= 0:
			return true
		case isSurrogate:
			lowDueAt = at + 6
		}
	}
	return lowDueAt >= 0
}
