#include "slug.h"
#include "upcaster.h"

static int calls;
static void *volatile leaked;

static up_result text(const char *value) { return up_replace(value, strlen(value)); }

static up_result prepare(void) {
    const char *reason = up_member(up_parameters(), "refuse");
    return reason ? up_fail("refused: %s", reason) : up_keep();
}

static up_result id_from_key(void) {
    uint64_t id = 0xcbf29ce484222325; // FNV-1a
    for (const char *key = up_member(up_context(), "key"); *key; key++)
        id = (id ^ (uint8_t)*key) * 0x100000001b3;
    return text(up_format("%016llx", id));
}

static up_result obey(up_bytes record) {
    const char *order = up_format("%.*s", (int)record.size, (const char *)record.data);
    if (*order == '{') return text(up_member(up_member(order, "in"), "it"));
    if (!strcmp(order, "drop")) return up_drop();
    if (!strcmp(order, "lose")) up_lose("lost a %s", "thing");
    if (!strcmp(order, "print")) printf("hello\n");
    if (!strcmp(order, "context")) {
        const char *key = up_member(up_context(), "key");
        return text(up_format("%s from %s", key, up_member(up_context(), "from_version")));
    }
    if (!strcmp(order, "id")) return id_from_key();
    if (!strcmp(order, "parameters")) return text(up_member(up_parameters(), "tenant"));
    if (!strcmp(order, "count")) return text(up_format("%d", ++calls));
    if (!strcmp(order, "leak")) leaked = memset(malloc(64 << 10), 1, 64 << 10);
    if (!strcmp(order, "package")) return text(slug("Hello World"));
    if (!strcmp(order, "format"))
        return text(up_format("%04d|%-3s|%3c|%lld|%hhX|%zu|%.2f|%f|%%", -7, "a", 'b', INT64_MIN,
                              (char)-1, record.size, 9.999, -0.75));
    if (!strcmp(order, "error")) {
        puts("so far");
        return up_fail("asked to fail: %s", "é\xff");
    }
    if (!strcmp(order, "crash")) calls = (int[2]){0}[record.size]; // crashes here
    if (!strcmp(order, "null")) calls = *(int *)leaked;
    if (!strcmp(order, "divide")) calls = (int)record.size / calls;
    if (!strcmp(order, "assert")) puts("last words");
    assert(strcmp(order, "assert"));
    return up_keep();
}

static up_result widen(up_bytes record) {
    int32_t fields[3] = {0};
    memcpy(fields, record.data, 8);
    float health = (float)fields[0] / 100;
    memcpy(fields, &health, sizeof health);
    return up_replace(fields, sizeof fields);
}

const up_plugin plugin = {
    .name = "c",
    .prepare = prepare,
    .domains = UP_JSON("c": {"current": 2}),
        UP_STEPS(
            {.from = 1, .to = 2, .run = obey, .drops = true, .context = true},
            {.domain = "c-stats", .from = 1, .to = 2, .run = widen, .old_size = 8, .new_size = 12},
            // A `to` that is left out is not written as 0.
            {.domain = "c-more", .from = 1, .run = obey, .more = UP_JSON("to_version": 2)},
             {
                 .domain = "c-declared",
                 .from_range = "1.x",
                 .to_version = "2.0.0",
                 .summary = "\"a\" goes",
                 .more = UP_JSON("type": "json_patch",
                                 "parameters": {"patch": [{"op": "remove", "path": "/a"}]}),
                 }),
};
