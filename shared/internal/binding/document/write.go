package document

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// plain is text that YAML 1.1 and 1.2 both read as a string, reserved words aside: a word, an
	// IPv4 address, a duration or a percentage.
	plain    = regexp.MustCompile(`^([A-Za-z_]([\w./:@=+-]*[\w/])?|\d+(\.\d+){3}([:/]\d+)?|(\d+[hms])+|\d+%)$`)
	reserved = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

// AppendYAML appends a map or list as one YAML document in block style.
func AppendYAML(out []byte, n *Node) []byte { return appendBlock(out, n, "", "") }

// appendBlock starts the first line with first, and the others with indent.
func appendBlock(out []byte, n *Node, first, indent string) []byte {
	if !isBlock(n) {
		return append(out, first+inline(n)+"\n"...)
	}
	for _, item := range n.Items {
		out = appendBlock(out, item, first+"- ", indent+"  ")
		first = indent
	}
	for _, field := range n.Fields {
		label := first + quoted(field.Key) + ": "
		if isBlock(field.Value) {
			label = strings.TrimSuffix(label, " ") + "\n" + indent + "  "
		}
		out = appendBlock(out, field.Value, label, indent+"  ")
		first = indent
	}
	return out
}

func isBlock(n *Node) bool { return len(n.Items)+len(n.Fields) > 0 }

func inline(n *Node) string {
	switch {
	case n.Kind != Scalar:
		return [...]string{Null: "null", List: "[]", Map: "{}"}[n.Kind]
	case n.Literal:
		return n.Text
	}
	return quoted(n.Text)
}

func quoted(text string) string {
	if plain.MatchString(text) && !reserved.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
