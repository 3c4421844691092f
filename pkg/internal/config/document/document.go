// Package document reads YAML and JSON settings, so that every error can name its line.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

// MaxLength bounds a configuration, in bytes.
const MaxLength = 512 << 10

// ErrEmpty is the error for a text with nothing but blanks and comments.
var ErrEmpty = errors.New("it is empty")

// Parse reads a document however it was saved: with CRLF, a byte-order mark, or as UTF-16.
func Parse(saved []byte) (*yaml.Node, error) {
	if len(saved) > MaxLength {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(saved), MaxLength)
	}

	// Bytes that are no UTF-8 become U+FFFD, so that a comment in another encoding does no harm.
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), saved)
	if err != nil {
		return nil, err
	}

	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%w (look for tabs, non-breaking spaces, // comments and Markdown fences)", err)
		}

		if len(document.Content) == 0 || IsNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, At(document.Content[0], "a second document starts here: keep one")
		}
		root = document.Content[0]
	}

	if root == nil {
		return nil, ErrEmpty
	}
	return root, nil
}

// The library's messages for an unknown key and for a value of the wrong shape name Go types, so Decode rewords them.
var (
	unknownKey = regexp.MustCompile(`(?s)^field (.*) not found in type`)
	wrongShape = regexp.MustCompile(`(?s)^cannot construct .* into (.*)`)
)

// Decode fills target from node, and returns the first mistake. If the target's keys are given, any other is refused.
func Decode(node *yaml.Node, target any, keys ...string) error {
	err := node.Load(target, yaml.WithKnownFields(len(keys) > 0))
	mistake, found := errors.AsType[*yaml.LoadError](err)
	if !found {
		return err
	}

	message := mistake.Message
	if match := unknownKey.FindStringSubmatch(message); match != nil {
		message = fmt.Sprintf("unknown key %.64q: did you mean %q?", match[1], volume.Nearest(match[1], keys))
	} else if match := wrongShape.FindStringSubmatch(message); match != nil {
		message = shapeOf(match[1]) + " is expected here"
	}
	return fmt.Errorf("line %d: %s", mistake.Mark.Line, message)
}

func shapeOf(goType string) string {
	switch {
	case strings.HasPrefix(goType, "[]"):
		return "a list"
	case goType == "string" || strings.HasSuffix(goType, "(TextUnmarshaler)"):
		return "a single value"
	}
	return "a map of keys to values"
}

// IsNull reports whether a value is missing or left empty.
func IsNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// IsMap reports whether a value is a map.
func IsMap(node *yaml.Node) bool { return node.ShortTag() == "!!map" }

// At returns an error that names a value's line.
func At(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}
