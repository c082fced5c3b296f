// Unoptimized code with frame pointers, calling the less travelled parts of libc.
// flags: -O0 -fno-omit-frame-pointer
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <regex.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static volatile long sink;

static int compare(const void *a, const void *b) { return strcmp(a, b); }
static void visit(const void *node, VISIT order, int depth) { sink += (node != NULL) + order + depth; }

static void build_tree(void) {
    static const char *const words[] = {"pear", "fig", "plum", "lime", "date"};
    void *root = NULL;
    for (int i = 0; i < 5; i++)
        tsearch(words[i], &root, compare);
    twalk(root, visit);
    tdelete("fig", &root, compare);
}

static void match(void) {
    regex_t pattern;
    regmatch_t groups[2];
    if (regcomp(&pattern, "a(b|c)+", REG_EXTENDED) == 0) {
        sink += regexec(&pattern, "xabc", 2, groups, 0);
        regfree(&pattern);
    }
    sink += fnmatch("*.[ch]", "main.c", 0);
}

static void use_streams(int size) {
    char *text, *line = NULL, name[size];
    size_t length, capacity = 0;
    FILE *stream = open_memstream(&text, &length);
    fprintf(stream, "%2$s %1$d\n", 7, strerror(ENOENT));
    fclose(stream);
    stream = fmemopen(text, length, "r");
    sink += getline(&line, &capacity, stream);
    fclose(stream);
    sink += wcslen(L"wide") + strlen(strncpy(name, "name", size));
    free(line);
    free(text);
}

static int choose(int n) {
    switch (n) {
    case 0: return 5;
    case 1: return rand();
    case 2: return atoi("3");
    case 3: return 9;
    case 4: return setenv("KEY", "value", 1);
    default: return 0;
    }
}

int main(void) {
    char *arguments[] = {"program", "-v", "file", NULL};
    sink += getopt(3, arguments, "v");
    build_tree();
    match();
    use_streams(12);
    for (int i = 0; i < 6; i++)
        sink += choose(i);
    DIR *folder = opendir("/");
    sink += readdir(folder) != NULL;
    return closedir(folder);
}
