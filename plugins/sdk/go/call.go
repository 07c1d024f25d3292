package upcaster

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"
)

// A step returns one of these in place of an error, as a directory walk returns fs.SkipDir.
var (
	// Keep leaves the record as it was.
	Keep = errors.New("keep this record")
	// Drop deletes the record. The step must have Drops.
	Drop = errors.New("drop this record")
)

// A Call is what a step has besides its record.
type Call struct {
	context string
	losses  []string
}

var parameters *Value

// Parameters returns the run's parameters, as an object.
func (call *Call) Parameters() *Value { return parameters }

// Key returns the record's key in its store.
func (call *Call) Key() string { return call.fromContext("key").Text() }

// FromVersion returns the version that this hop starts from: a number or a string.
func (call *Call) FromVersion() *Value { return call.fromContext("from_version") }

func (call *Call) fromContext(name string) *Value {
	if call.context == "" {
		panic("this step has no context; give it `Context: true`")
	}
	return (&Value{text: call.context}).Get(name)
}

// ReportLoss reports a value that was lost or replaced by a guess, in the manner of fmt.Printf.
func (call *Call) ReportLoss(format string, arguments ...any) {
	call.losses = append(call.losses, line(fmt.Sprintf(format, arguments...)))
}

func (step *Step) run(old []byte, call *Call) (result string, err error) {
	defer catch(&err)
	if step.Bytes != nil {
		bytes, err := step.Bytes(old, call)
		if bytes == nil && err == nil {
			err = errors.New("the step returned nil; return upcaster.Keep to leave the record, or []byte{} to empty it")
		}
		return view(bytes), err
	}
	record, err := parse(old)
	if err == nil {
		err = step.JSON(record, call)
	}
	if err != nil {
		return "", err
	}
	if unsafe.StringData(record.text) == unsafe.StringData(trim(view(old))) {
		return "", Keep
	}
	return view(record.appendTo(make([]byte, 0, len(old)+64))), nil
}

func prepare(text string) (err error) {
	defer catch(&err)
	parameters = &Value{text: text}
	parameters.open()
	if registered.Prepare != nil {
		err = registered.Prepare(parameters)
	}
	return err
}

// catch turns a panic into an error that names the innermost line of the author's source.
func catch(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	*err = fmt.Errorf("%v", cause)
	callers := make([]uintptr, 256)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if file, found := strings.CutPrefix(frame.File, sourceFolder); found {
			*err = fmt.Errorf("%s:%d: %v", file, frame.Line, cause)
			return
		}
	}
}

// line makes a message fit for the host, which takes UTF-8 and reads a NUL as the start of output.
func line(message string) string {
	return strings.Map(func(char rune) rune {
		if char == 0 || char == '\n' {
			return ' '
		}
		return char
	}, message)
}

// view avoids a copy of bytes that nothing will change.
func view(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }
