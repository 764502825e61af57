package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/targetsync/targetsync/shared/internal/binding"
	"github.com/targetsync/targetsync/shared/internal/binding/document"
	"github.com/targetsync/targetsync/shared/internal/binding/spelling"
)

// object is a JSON object. The parser takes an empty text as a key that is not set.
type object map[string]any

func (m *importer) convert(n *document.Node) {
	before := len(m.errors)
	need := func(path string) string {
		value := text(n.Get(strings.Split(path, ".")...))
		if value == "" {
			m.fail(n.Position, "the TargetGroupBinding has no "+path, "add it")
		}
		return value
	}
	named := cmp.Or(text(n.Get("metadata", "namespace")), m.Namespace)
	namespace := cmp.Or(named, "default")
	name := bindingName(namespace, need("metadata.name"))
	service := object{"cluster": m.Cluster, "namespace": namespace, "service": need("spec.serviceRef.name"), "port": need("spec.serviceRef.port")}
	if selector := m.selector(n.Get("spec", "nodeSelector")); selector != "" {
		service["nodeSelector"] = selector
	}
	group := text(n.Get("spec", "targetGroupName"))
	if group == "" || text(n.Get("spec", "targetGroupARN")) != "" {
		group = need("spec.targetGroupARN")
	}
	if len(m.errors) > before {
		return
	}

	b, err := m.parse(object{
		"name": name, "owner": m.Owner,
		"sources": []object{{"kubernetes": service}},
		"destinations": []object{{
			"targetGroup": group, "role": text(n.Get("spec", "iamRoleArnToAssume")), "externalId": text(n.Get("spec", "assumeRoleExternalId")),
		}},
		// The controller registered the present targets. Left foreign, they would outlive their pods.
		"policy": object{"foreign": binding.ForeignAdopt},
	})
	if problems, ok := errors.AsType[binding.Errors](err); ok {
		for _, problem := range problems {
			m.fail(n.Position, name+": "+problem.Message, problem.Fix)
		}
		return
	}
	switch {
	case err != nil:
		m.fail(n.Position, err.Error(), "")
	case m.names[name]:
		m.fail(n.Position, "a second TargetGroupBinding gives the name "+spelling.Quote(name), "remove one, or import each cluster's manifests on their own")
	case len(m.Bindings) == binding.MaxBindings:
		m.fail(n.Position, fmt.Sprintf("the input has more than %d TargetGroupBindings", binding.MaxBindings), "import fewer at a time")
	default:
		m.names[name] = true
		m.Bindings = append(m.Bindings, b)
		if named == "" {
			m.note(n.Position, name+`: the manifest has no namespace, so "default" is used`, "if it is applied in another, add metadata.namespace")
		}
		m.noteLeftovers(name, "", n)
	}
}

func (m *importer) parse(spec object) (binding.Binding, error) {
	written, err := json.Marshal(spec)
	if err != nil {
		return binding.Binding{}, err
	}
	return m.parser.ParseOne(string(written))
}

// bindingName is unique in a cluster, because a namespace has no dot.
func bindingName(namespace, name string) string {
	const longest, digest = 128, 4
	full := namespace + "." + name
	if len(full) <= longest {
		return full
	}
	sum := sha256.Sum256([]byte(full))
	return fmt.Sprintf("%s-%x", full[:longest-1-2*digest], sum[:digest])
}

// selector writes a label selector as kubectl does. A part that it cannot write is an error, as
// leaving it out would select more nodes.
func (m *importer) selector(n *document.Node) string {
	labels, expressions := n.Get("matchLabels"), n.Get("matchExpressions")
	if n != nil && len(n.Fields) > 0 && labels == nil && expressions == nil ||
		!is(n, document.Map) || !is(labels, document.Map) || !is(expressions, document.List) {
		m.fail(n.Position, "spec.nodeSelector is not a label selector", "write a map under matchLabels, or a list under matchExpressions")
		return ""
	}
	var terms []string
	if labels != nil {
		for _, label := range labels.Fields {
			terms = append(terms, label.Key+"="+text(label.Value))
		}
	}
	if expressions != nil {
		for _, expression := range expressions.Items {
			terms = append(terms, m.requirement(expression))
		}
	}
	return strings.Join(terms, ",")
}

// is reports whether n is missing or of the given shape.
func is(n *document.Node, shape document.Kind) bool { return n == nil || n.Kind == shape }

func (m *importer) requirement(n *document.Node) string {
	var values []string
	if list := n.Get("values"); list != nil {
		for _, value := range list.Items {
			values = append(values, text(value))
		}
	}
	switch key, operator := text(n.Get("key")), text(n.Get("operator")); {
	case key == "":
	case operator == "Exists":
		return key
	case operator == "DoesNotExist":
		return "!" + key
	case (operator == "In" || operator == "NotIn") && len(values) > 0:
		return fmt.Sprintf("%s %s (%s)", key, strings.ToLower(operator), strings.Join(values, ","))
	}
	m.fail(n.Position, "this item of matchExpressions is not a requirement", "give a key, and the operator Exists or DoesNotExist, or In or NotIn with a list of values")
	return ""
}
