package solver

import (
	"embed"

	"github.com/findconv/findconv/internal/conv"
)

//go:embed hip
var hip embed.FS

// sources returns the vendor header, and then the named files.
func sources(names ...string) []string {
	var texts []string
	for _, name := range append([]string{"vendor"}, names...) {
		text, err := hip.ReadFile("hip/" + name + ".hip")
		if err != nil {
			panic(err)
		}
		texts = append(texts, string(text))
	}
	return texts
}

func typeName(t conv.Type) string {
	return [...]string{conv.Float32: "float", conv.Float64: "double"}[t]
}
