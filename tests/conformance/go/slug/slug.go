// Package slug stands for a third-party module.
package slug

import "strings"

// Make joins a title's words with hyphens, in lower case.
func Make(title string) string {
	return strings.Join(strings.Fields(strings.ToLower(title)), "-")
}
