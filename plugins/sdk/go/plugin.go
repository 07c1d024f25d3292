// Package upcaster makes a plugin of plain functions. Call [Register] from init, and build with
// `upcaster build`.
package upcaster

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"runtime"
)

// A Plugin is a manifest together with its functions.
type Plugin struct {
	Name    string
	Version string
	Steps   []Step

	// Prepare runs before any record, and every record starts from the state that it leaves.
	// An error refuses the run.
	Prepare func(parameters *Value) error

	// The manifest's members of the same names.
	Domains      map[string]any
	Incompatible []map[string]any
	Requires     []map[string]any
}

// A Step carries records from one version to another. It has one of JSON, Bytes and Type.
type Step struct {
	// JSON edits the record in place.
	JSON func(record *Value, call *Call) error `json:"-"`
	// Bytes returns the new record.
	Bytes func(old []byte, call *Call) ([]byte, error) `json:"-"`
	// Type names a declarative step.
	Type string `json:"type,omitempty"`

	// From and To are generations, such as 1 and 2, or a range and a semantic version.
	From any `json:"from_version"`
	To   any `json:"to_version"`
	// Domain is the plugin's name unless given.
	Domain string `json:"domain,omitempty"`
	// Drops lets the step return [Drop].
	Drops bool `json:"drops,omitempty"`
	// Context lets the step call [Call.Key] and [Call.FromVersion].
	Context bool `json:"context,omitempty"`

	Summary    string          `json:"summary,omitempty"`
	Notes      []string        `json:"notes,omitempty"`
	Risks      []string        `json:"risks,omitempty"`
	Remedy     string          `json:"remedy,omitempty"`
	Examples   []Example       `json:"examples,omitempty"`
	OldSize    int             `json:"old_size,omitempty"`
	NewSize    int             `json:"new_size,omitempty"`
	OldSchema  json.RawMessage `json:"old_schema,omitempty"`
	NewSchema  json.RawMessage `json:"new_schema,omitempty"`
	Parameters map[string]any  `json:"parameters,omitempty"`
	// More holds any other member of the step in the manifest, such as "zero_check".
	More map[string]any `json:"-"`
}

// An Example is a record and its result, as JSON or in hex. One with no result expects a drop.
type Example struct {
	Old    Text   `json:"old,omitempty"`
	New    Text   `json:"new,omitempty"`
	OldHex string `json:"old_hex,omitempty"`
	NewHex string `json:"new_hex,omitempty"`
}

// Text is JSON that is already written out.
type Text string

// MarshalJSON returns the text itself.
func (text Text) MarshalJSON() ([]byte, error) { return []byte(text), nil }

var (
	registered *Plugin
	// The folder of the author's source, as stack frames spell it.
	sourceFolder string
)

// Register declares the plugin. Call it once, from init: main never runs.
func Register(plugin Plugin) {
	if registered != nil {
		panic("upcaster.Register was called twice; list all steps in one call")
	}
	for index, step := range plugin.Steps {
		if (step.JSON != nil && step.Bytes != nil) ||
			(step.JSON != nil || step.Bytes != nil) == (step.Type != "") {
			panic(fmt.Sprintf("Steps[%d] needs exactly one of JSON, Bytes and Type", index))
		}
	}
	_, file, _, _ := runtime.Caller(1)
	registered, sourceFolder = &plugin, path.Dir(file)+"/"
}

func manifest() string {
	if registered == nil {
		panic("no plugin is declared; call upcaster.Register from init, since main never runs")
	}
	steps := []map[string]any{}
	for _, step := range registered.Steps {
		members := map[string]any{}
		for name, member := range New(step).Members() {
			members[name] = member
		}
		if step.JSON != nil {
			members["splice"] = "json_decimals"
		}
		maps.Copy(members, step.More)
		steps = append(steps, members)
	}
	type compatibility struct {
		Steps        []map[string]any `json:"migration_steps"`
		Incompatible []map[string]any `json:"incompatible,omitempty"`
		Requires     []map[string]any `json:"requires,omitempty"`
	}
	return encode(struct {
		Name          string         `json:"name"`
		Version       string         `json:"version,omitempty"`
		Domains       map[string]any `json:"domains,omitempty"`
		Compatibility compatibility  `json:"compatibility"`
	}{
		registered.Name, registered.Version, registered.Domains,
		compatibility{steps, registered.Incompatible, registered.Requires},
	})
}
