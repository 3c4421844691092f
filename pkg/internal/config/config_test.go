package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/localpath-csi/localpath/pkg/internal/config"
	"github.com/localpath-csi/localpath/pkg/internal/config/document"
	"github.com/localpath-csi/localpath/pkg/internal/storage/volume"
)

const plain = `pools:
  fast: {path: /mnt/fast, reserved: 10Gi, overcommit: 1.5}
  bulk: {path: /mnt/bulk, reserved: 10%, requireMount: false, schedulable: false, ephemeral: true}
`

func TestEveryWayOfSavingGivesTheSamePools(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain": plain, "CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "BOM": "\ufeff" + plain, "UTF-16": utf16,
		"markers":  "---\n" + plain + "---\n",
		"slashes":  strings.NewReplacer("/fast", "//fast/", "/bulk", "/bulk/./").Replace(plain),
		"booleans": strings.NewReplacer("false", "No", "true", `"true"`).Replace(plain),
		"JSON": "{\n\t\"pools\": {\"fast\": {\"path\": \"\\/mnt\\/fast\", \"reserved\": \"10Gi\", \"overcommit\": \"1.5\"},\r\n" +
			`"bulk":{"path":"/mnt/bulk","reserved":"10 %","requireMount":false,"schedulable":false,"ephemeral":true}}}`,
	} {
		parsed, err := config.Parse([]byte(text))
		require.NoError(t, err, name)
		require.Equal(t, []volume.PoolConfig{
			{Name: "fast", Path: "/mnt/fast", RequireMount: true, Reserved: &volume.Amount{Bytes: 10 * volume.GiB}, Overcommit: 1.5, Schedulable: true},
			{Name: "bulk", Path: "/mnt/bulk", Reserved: &volume.Amount{Percent: 10}, Overcommit: 1, Ephemeral: true},
		}, parsed.PoolsFor("n1", nil), name)
	}
}

func TestNameComesBeforeSelectorBeforeDefault(t *testing.T) {
	parsed, err := config.Parse([]byte(`nodes:
- {selector: "disk in (ssd,nvme)", pools: {fast: {path: /mnt/fast}}}
- {name: n1, pools: {own: {path: 'd:/data/'}}}
- {name: n3, pools: {}}
`))
	require.NoError(t, err)
	ssd := labels.Set{"disk": "ssd"}
	require.Equal(t, `D:\data`, parsed.PoolsFor("n1", ssd)[0].Path)
	require.Equal(t, "fast", parsed.PoolsFor("n2", ssd)[0].Name)
	require.Empty(t, parsed.PoolsFor("n3", ssd))
	require.Equal(t, []volume.PoolConfig{config.BuiltInPool()}, parsed.PoolsFor("n4", nil))
}

func TestErrorsSayWhatAndWhere(t *testing.T) {
	for text, want := range map[string]string{
		"pools:\n  a:\n    pth: /mnt/a":                       `line 3: unknown key "pth": did you mean "path"?`,
		"pools:\n  a: {path: mnt}":                            `line 2: "mnt": use an absolute path`,
		"pools:\n  a: {path: /}":                              "below the root directory",
		"pools:\n  a: {}":                                     `line 2: pool "a" has no path`,
		"pools:\n  a: {path: /a, reserved: 10}":               "such as 10Gi, or a share such as 10%",
		"pools:\n  a: {path: /a, reserved: 101%}":             "such as 10Gi",
		"pools:\n  a: {path: /a, overcommit: NaN}":            "from 1 to 1000",
		"pools:\n  a: {path: /a}\n  b: {path: /a/b}":          "line 3: pool b at /a/b overlaps pool a",
		"pools:\n  a: {path: /a}\n  a: {path: /b}":            `line 3: mapping key "a" already defined at line 2`,
		"pools:\n  a:":                                        `line 2: pool "a" needs a map`,
		"pools:\n  a: {path: [/a]}":                           "line 2: a single value is expected",
		"nodes:\n  name: n1":                                  "line 2: a list is expected",
		"nodes:\n- n1":                                        "line 2: a map of keys to values is expected",
		"nodes:\n-":                                           "line 2: give either",
		"# nothing":                                           "it is empty",
		"pools: [a]":                                          "line 1: pools are a map from each pool's name",
		"nodes:\n- {pools: {}}":                               "line 2: give either a name or a selector",
		"nodes:\n- {name: n1}":                                "line 2: pools is missing",
		"nodes:\n- {name: n, pools: {}}\n- {name: n, pools:}": "listed twice",
		"pools: {}\n---\nnodes: []":                           "line 3: a second document",
		"pools:\n\ta: b":                                      "line 2",
		strings.Repeat("#", document.MaxLength+1):             "the limit is",
	} {
		_, err := config.Parse([]byte(text))
		require.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(plain)
	f.Add("nodes: [{name: n1, pools: &p {a: {path: /a}}}, {selector: a=b, pools: *p}]")
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := config.Parse([]byte(text)); err == nil {
			for _, pool := range parsed.PoolsFor("n1", nil) {
				clean, err := config.CleanPath(pool.Path)
				require.NoError(t, err)
				require.Equal(t, pool.Path, clean)
			}
		}
	})
}

func TestWhatCouldBeMisreadIsRefusedByItsCause(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"nodes:\n- {selector: '', pools: {}}", `line 2: "": an empty selector would match every node`},
		{"nodes:\n- {selector: ' ', pools: {}}", "an empty selector"},
		{"nodes:\n- name: n1\n  pools:", "line 2: pools is missing or left empty"},
		{"nodes:\n- {name: n1, pools: null}", "pools is missing or left empty"},
		{"pools: &none\nnodes: [{name: n1, pools: *none}]", "pools is missing or left empty"},
		{"nodes:\n- {name: 'n1, n2', pools: {}}", "a name is that of one node"},
		{"nodes:\n- {name: 'worker-*', pools: {}}", "use a selector"},
		{"pools:\n  a:\n    path: /a\n    Path: /b", `line 4: unknown key "Path": did you mean "path"?`},
		{"pools: {}\npools: {}", "line 2: mapping key"},
		{`pools: {a: {path: "/mnt/a, /mnt/b"}}`, "several paths in one"},
		{`pools: {a: {path: "/mnt/a, b"}}`, "several paths in one"},
		{`pools: {a: {path: "/mnt/a,/mnt/b"}}`, "several paths in one"},
		{`pools: {a: {path: "/mnt/a /mnt/b"}}`, "several paths in one"},
		{`pools: {a: {path: 'C:\a;D:\b'}}`, "several paths in one"},
		{"pools: {a: {path: /mnt/donn\xe9es}}", "save the file as UTF-8"},
		{"pools:\n- name: a\n  path: /a", "line 2: pools are a map from each pool's name to its settings, not a list"},
		{"pools:\n  a: /mnt/a", `line 2: pool "a" needs a map of settings: write a: {path:`},
		{"pools: &p {<<: *p}", "line 1: "},
		{"pools: {a: {<<: x, path: /a}}", "line 1: map merge requires map"},
	} {
		_, err := config.Parse([]byte(c.text))
		require.ErrorContains(t, err, c.want, c.text)
	}

	_, err := config.ParsePoolFlags([]string{"a=/mnt/a,b=/mnt/b"})
	require.ErrorContains(t, err, "several paths in one")
}

func TestUnusualTextThatHasOneMeaningIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"# donn\xe9es\npools: {a: {path: /mnt/a}}":                    "/mnt/a",
		"\t{\"pools\":\t{\"a\": {\"path\": \"\\/mnt\\/a\"}}}\t\n\t\n": "/mnt/a",
		`pools: {a: {path: "/mnt/my disk/a,b"}}`:                      "/mnt/my disk/a,b",
		"pools:\nnodes:":                                              config.BuiltInPool().Path,
	} {
		parsed, err := config.Parse([]byte(text))
		require.NoError(t, err, text)
		require.Equal(t, want, parsed.PoolsFor("n1", nil)[0].Path)
	}
}

func TestMergeKeys(t *testing.T) {
	parsed, err := config.Parse([]byte(`pools: &all
  a: &a {path: /mnt/a, overcommit: 2, ephemeral: true}
  b: &b {<<: *a, path: /mnt/b, overcommit: 3}
nodes:
- name: n1
  pools:
    <<: *all
    b: {path: /mnt/own, <<: [*b, *a]}
`))
	require.NoError(t, err)

	pool := func(name, path string, overcommit float64) volume.PoolConfig {
		return volume.PoolConfig{Name: name, Path: path, Overcommit: overcommit, Ephemeral: true, RequireMount: true, Schedulable: true}
	}
	require.Equal(t, []volume.PoolConfig{pool("a", "/mnt/a", 2), pool("b", "/mnt/b", 3)}, parsed.PoolsFor("n2", nil))
	require.Equal(t, []volume.PoolConfig{pool("a", "/mnt/a", 2), pool("b", "/mnt/own", 3)}, parsed.PoolsFor("n1", nil))
}
