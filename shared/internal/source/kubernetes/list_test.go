package kubernetes

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func nodeNames(body []byte) (names []string, version string, err error) {
	version, err = decodeList(bytes.NewReader(body), nodes, func(o item) { names = append(names, o.(*corev1.Node).Name) })
	return names, version, err
}

func TestAListThatIsCutNeverPassesForAShorterOne(t *testing.T) {
	for _, format := range codecs().SupportedMediaTypes() {
		if format.MediaType == runtime.ContentTypeYAML {
			continue
		}
		for _, want := range [][]string{nil, {"a", "b", "c"}} {
			all := &corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
			for _, name := range want {
				all.Items = append(all.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
			}
			body, err := runtime.Encode(format.Serializer, all)
			if err != nil {
				t.Fatal(err)
			}
			for end := range len(body) + 1 {
				got, version, err := nodeNames(body[:end])
				if (err == nil || end == len(body)) && (err != nil || version != "7" || !slices.Equal(got, want)) {
					t.Fatalf("%d of %d bytes of %s gave %q at version %q, %v; want %q", end, len(body), format.MediaType, got, version, err, want)
				}
			}
		}
	}
}

func TestOtherAnswersAreNoList(t *testing.T) {
	for name, body := range map[string]string{
		"a page of HTML":    "<html></html>",
		"another kind":      `{"kind":"PodList","metadata":{"resourceVersion":"7"},"items":[]}`,
		"one page of more":  `{"kind":"NodeList","metadata":{"resourceVersion":"7","continue":"x"},"items":[]}`,
		"items not a list":  `{"kind":"NodeList","metadata":{"resourceVersion":"7"},"items":3}`,
		"an item too large": protobufMagic + "\x0a\xff\xff\xff\x7f",
		"a length too long": protobufMagic + "\x0a" + strings.Repeat("\xff", 9) + "\x01",
	} {
		if got, _, err := nodeNames([]byte(body)); err == nil {
			t.Errorf("%s gave %q, want an error", name, got)
		}
	}
}
