package debuginfod

import (
	"fmt"
	"net/url"
	"strings"

	"example.com/unspool/module"
)

// maxBuildIDBytes is the longest build ID that is asked for.
const maxBuildIDBytes = 64

// A request names one file, on a server and in the cache.
type request struct {
	id       module.BuildID
	artifact module.Artifact
}

// name is the end of the URL, and the path in the cache.
func (r request) name() string { return string(r.id) + "/" + string(r.artifact) }

// check makes sure that r is safe in a path and a URL: build IDs come from
// untrusted captures.
func (r request) check() error {
	if len(r.id) > 2*maxBuildIDBytes {
		return fmt.Errorf("a build ID of %d bytes is over the limit of %d", len(r.id)/2, maxBuildIDBytes)
	}
	if !isBuildID(string(r.id)) {
		return fmt.Errorf("%q is not a build ID", r.id)
	}
	if !isArtifact(string(r.artifact)) {
		return fmt.Errorf("%q is not a kind of artifact", r.artifact)
	}
	return nil
}

func isBuildID(s string) bool {
	isHex := strings.Trim(s, "0123456789abcdef") == ""
	return isHex && s != "" && len(s)%2 == 0
}

func isArtifact(s string) bool {
	return s == string(module.Executable) || s == string(module.DebugInfo)
}

// artifactURL follows the web API of debuginfod(8). Like elfutils, it accepts a
// prefix that has no scheme or already ends in /buildid.
func artifactURL(server string, req request) string {
	prefix := strings.TrimRight(withScheme(server), "/")
	prefix = strings.TrimSuffix(prefix, "/buildid")
	return prefix + "/buildid/" + req.name()
}

func withScheme(server string) string {
	if strings.Contains(server, "://") {
		return server
	}
	return "http://" + server
}

// redact keeps a password out of messages.
func redact(server string) string {
	u, err := url.Parse(withScheme(server))
	if err != nil {
		return server[strings.LastIndexByte(server, '@')+1:]
	}
	return u.Redacted()
}
