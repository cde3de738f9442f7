package config

import (
	"context"
	"log/slog"
)

// Log returns the library's logger: the program's default handler, at the level of FINDCONV_LOG.
//
// Log an error as err.Error(): slog's text handler would print its stack trace.
func Log() *slog.Logger {
	return slog.New(leveled{slog.Default().Handler(), Get().LogLevel})
}

type leveled struct {
	slog.Handler
	level slog.Level
}

func (h leveled) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h leveled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return leveled{h.Handler.WithAttrs(attrs), h.level}
}

func (h leveled) WithGroup(name string) slog.Handler {
	return leveled{h.Handler.WithGroup(name), h.level}
}
