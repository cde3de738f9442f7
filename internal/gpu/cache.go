package gpu

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/findconv/findconv/internal/config"
	"github.com/pkg/errors"
)

const (
	// cacheMagic starts every file, and holds the format's version. After it come
	// the SHA-256 of the key and the code together, and then the code.
	cacheMagic = "findconv kernel 1\n"
	cacheLimit = 1 << 30
)

type cacheKey [sha256.Size]byte

func newCacheKey(program, targetID string, compiler Compiler) cacheKey {
	version, options := compiler.Version(), compiler.Options(targetID)
	return sha256.Sum256(fmt.Appendf(nil, "%s%q %q %q\n%s", cacheMagic, targetID, version, options, program))
}

func (k cacheKey) String() string { return hex.EncodeToString(k[:]) }

// Cache holds code objects in memory, and in files that processes share without locks.
type Cache struct {
	dir   string // empty keeps all in memory
	limit int64  // bytes on disk
	codes memo[cacheKey, []byte]

	mu         sync.Mutex
	failure    error // after which nothing more is written
	untilCheck int64 // bytes to write before the directory is measured again
}

// NewCache returns the kernel cache within findconv's cache directory, or with "" one in memory.
func NewCache(root string) *Cache {
	if root == "" {
		return &Cache{failure: errors.New("there is no cache directory: set FINDCONV_CACHE_DIR")}
	}
	return &Cache{dir: filepath.Join(root, "kernels"), limit: cacheLimit}
}

func (c *Cache) get(key cacheKey, compile func() ([]byte, error)) ([]byte, error) {
	return c.codes.get(key, func() ([]byte, error) {
		if code, ok := c.read(key); ok {
			return code, nil
		}
		code, err := compile()
		if err == nil {
			c.store(key, code)
		}
		return code, err
	})
}

func (c *Cache) path(key cacheKey) string { return filepath.Join(c.dir, key.String()+".kernel") }

func cacheHeader(key cacheKey, code []byte) []byte {
	checksum := sha256.Sum256(slices.Concat(key[:], code))
	return append([]byte(cacheMagic), checksum[:]...)
}

// read treats a file that is truncated, corrupt or of another version as a miss.
func (c *Cache) read(key cacheKey) (code []byte, ok bool) {
	const headerSize = len(cacheMagic) + sha256.Size
	if c.dir == "" {
		return nil, false
	}
	file, err := os.ReadFile(c.path(key))
	if err != nil || len(file) <= headerSize || !bytes.Equal(file[:headerSize], cacheHeader(key, file[headerSize:])) {
		return nil, false
	}
	// The time of last use decides what is evicted. A read-only cache evicts nothing.
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now())
	return file[headerSize:], true
}

func (c *Cache) store(key cacheKey, code []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		return
	}
	file := append(cacheHeader(key, code), code...)
	c.failure = c.write(c.path(key), file)
	if c.failure != nil {
		config.WarnUnwritable(filepath.Dir(c.dir), c.failure)
		return
	}
	c.untilCheck -= int64(len(file))
	if c.untilCheck < 0 {
		c.evict()
	}
}

func (c *Cache) write(path string, data []byte) error {
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return errors.WithStack(err)
	}
	temporary := fmt.Sprintf("%s.%s.tmp", path, rand.Text())
	defer os.Remove(temporary)
	if err := os.WriteFile(temporary, data, 0o644); err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(os.Rename(temporary, path))
}

// evict removes the files longest unused, until a sixteenth of the limit is free.
// Another process may be doing the same, so a file that is gone is no failure.
func (c *Cache) evict() {
	paths, _ := fs.Glob(os.DirFS(c.dir), "*.kernel*")
	var files []fs.FileInfo
	for _, name := range paths {
		if info, err := os.Stat(filepath.Join(c.dir, name)); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	c.untilCheck = c.limit / 16
	kept := c.untilCheck
	for _, file := range files {
		kept += file.Size()
		if kept > c.limit {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}

// Err returns why code objects are no longer written to disk, if they are not.
func (c *Cache) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}
