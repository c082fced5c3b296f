package debuginfod

import (
	"math"
	"os"
	"strconv"
	"strings"
	"time"
)

// A setting is a control file of debuginfod-client-config(7).
type setting struct {
	name     string
	fallback time.Duration
}

var (
	missAge       = setting{"cache_miss_s", 10 * time.Minute}
	unusedAge     = setting{"max_unused_age_s", 7 * 24 * time.Hour}
	cleanInterval = setting{"cache_clean_interval_s", 24 * time.Hour}
)

// read returns the value of s, or its fallback if the file is missing or holds no number.
func (c *cache) read(s setting) time.Duration {
	const maxSettingBytes = 64
	if info := c.statRegular(s.name); info == nil || info.Size() > maxSettingBytes {
		return s.fallback
	}
	text, _ := c.root.ReadFile(s.name) // an error leaves no text, which fails to parse
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || seconds < 0 {
		return s.fallback
	}
	return time.Duration(min(seconds, maxSeconds)) * time.Second
}

// maxSeconds is the most that a time.Duration holds.
const maxSeconds = math.MaxInt64 / int64(time.Second)

// writeDefaultSettings creates the control files that are missing. A failure does
// no harm, as read then gives the same values.
func (c *cache) writeDefaultSettings() {
	for _, s := range []setting{cleanInterval, unusedAge, missAge} {
		f, err := c.root.OpenFile(s.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			continue
		}
		_, _ = f.WriteString(strconv.Itoa(int(s.fallback.Seconds())))
		_ = f.Close()
	}
}
