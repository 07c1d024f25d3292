// The upcaster SDK for C. Define `plugin`, and build with `upcaster build`.
//
// There is no C library. This header has the little that a step needs, and any number of source
// files can include it. Every record starts from the same state, so a step need free nothing.

#ifndef UPCASTER_H
#define UPCASTER_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// ---- Declaring a plugin

typedef struct {
    const uint8_t *data;
    size_t size;
} up_bytes;

// Made by up_replace, up_keep, up_drop or up_fail.
typedef struct {
    enum { UP_UNCHANGED, UP_REPLACED, UP_DROPPED, UP_FAILED } kind;
    up_bytes bytes;
} up_result;

// A record and its result. One with no result expects a drop.
typedef struct {
    const char *old_hex, *new_hex;
} up_example;

// The members are the manifest's, and those left out are not written to it.
typedef struct {
    // NULL for a declarative step, whose "type" and "parameters" go in `more`.
    up_result (*run)(up_bytes record);
    // Generations, unless a range and a semantic version are given. A `to` of 0 goes in `more`.
    uint64_t from, to;
    const char *from_range, *to_version;
    const char *domain, *summary, *remedy;
    bool drops, context;
    size_t old_size, new_size;
    const up_example *examples;
    size_t example_count;
    // Any other members, as in UP_JSON("notes": ["..."], "zero_check": false).
    const char *more;
} up_step;

typedef struct {
    const char *name, *version;
    const up_step *steps;
    size_t step_count;
    // Runs before any record. It returns up_keep(), or up_fail(...) to refuse the run.
    up_result (*prepare)(void);
    // With UP_JSON: the members of "domains", and those of "compatibility" besides the steps.
    const char *domains, *rules;
} up_plugin;

extern const up_plugin plugin;

#define UP_JSON(...) #__VA_ARGS__
#define UP_STEPS(...)                                                                              \
    .steps = (const up_step[]){__VA_ARGS__},                                                       \
    .step_count = sizeof((up_step[]){__VA_ARGS__}) / sizeof(up_step)
#define UP_EXAMPLES(...)                                                                           \
    .examples = (const up_example[]){__VA_ARGS__},                                                 \
    .example_count = sizeof((up_example[]){__VA_ARGS__}) / sizeof(up_example)

// ---- Within a step

#define UP_PRINTF(index) __attribute__((format(printf, index, index + 1)))

// The record becomes a copy of these bytes.
static inline up_result up_replace(const void *data, size_t size);
static inline up_result up_keep(void) { return (up_result){.kind = UP_UNCHANGED}; }
// Deletes the record. The step must have `.drops = true`.
static inline up_result up_drop(void) { return (up_result){.kind = UP_DROPPED}; }
// Fails the record with this file and line, and a message in the manner of printf.
#define up_fail(...) up__fail(__FILE__, __LINE__, up_format(__VA_ARGS__))
// Reports a value that was lost or replaced by a guess, in the manner of printf.
#define up_lose(...) up__lose(up__line(up_format(__VA_ARGS__)))

// The run's parameters, as a JSON object.
static inline const char *up_parameters(void);
// A JSON object with "key" and "from_version". The step must have `.context = true`.
#define up_context() up__context(__FILE__, __LINE__)
// A member of a valid JSON object: a string's text, any other value's JSON, or NULL if absent.
static inline const char *up_member(const char *object, const char *name);

// Like sprintf into new memory. It knows %d %i %u %x %X %c %s %f and %%, with widths, precisions
// and sizes. %f is for messages: it is good to about 15 digits, and from 1e15 up has an exponent.
UP_PRINTF(1) static inline char *up_format(const char *format, ...);
// What is printed is shown in the report.
#define printf(...) up__print(up_format(__VA_ARGS__))
#define puts(text) printf("%s\n", text)
#define assert(condition)                                                                          \
    ((condition) ? (void)0 : up__crash(__FILE__, __LINE__, "assertion failed: " #condition))

#define UP__IMPURE(what)                                                                           \
    __attribute__((unavailable("a step has no " what "; pass the value in the run's "              \
                               "`parameters`, or derive it from the key in its `context`")))
typedef int64_t time_t;
time_t time(time_t *) UP__IMPURE("clock");
long clock(void) UP__IMPURE("clock");
int rand(void) UP__IMPURE("randomness");
long random(void) UP__IMPURE("randomness");
void srand(unsigned) UP__IMPURE("randomness");

// ---- From the C library. All that is shared is weak, so that the linker keeps one copy.

#define UP__SHARED __attribute__((weak))

// With bulk memory, each of these three is one instruction.
UP__SHARED void *memcpy(void *to, const void *from, size_t size) {
    return __builtin_memmove(to, from, size);
}
UP__SHARED void *memmove(void *to, const void *from, size_t size) {
    return __builtin_memmove(to, from, size);
}
UP__SHARED void *memset(void *to, int byte, size_t size) {
    return __builtin_memset(to, byte, size);
}

UP__SHARED int memcmp(const void *left, const void *right, size_t size) {
    for (const uint8_t *a = left, *b = right; size--; a++, b++)
        if (*a != *b) return *a - *b;
    return 0;
}

UP__SHARED void *memchr(const void *data, int byte, size_t size) {
    for (const uint8_t *at = data; size--; at++)
        if (*at == (uint8_t)byte) return (void *)at;
    return NULL;
}

UP__SHARED size_t strlen(const char *text) {
    size_t size = 0;
    while (text[size]) size++;
    return size;
}

UP__SHARED int strncmp(const char *a, const char *b, size_t size) {
    for (; size-- && (*a || *b); a++, b++)
        if (*a != *b) return (uint8_t)*a - (uint8_t)*b;
    return 0;
}

UP__SHARED int strcmp(const char *a, const char *b) {
    for (; *a && *a == *b; a++) b++;
    return (uint8_t)*a - (uint8_t)*b;
}

// The heap is a stack of blocks, each after 16 bytes that hold its size.
extern char __heap_base[];
UP__SHARED char *up__top = __heap_base;

static inline size_t *up__size(void *block) { return (size_t *)block - 1; }
static inline uint64_t up__padded(uint64_t size) { return (size + 15) & ~15ull; }
static inline bool up__is_last(char *block) {
    return block && block + up__padded(*up__size(block)) == up__top;
}

static inline void *up__resize(char *old, size_t size) {
    char *block = up__is_last(old) ? old : up__top + 16;
    uint64_t end = (uintptr_t)block + up__padded(size);
    size_t pages = __builtin_wasm_memory_size(0), needed = (size_t)(end >> 16) + 1;
    if (needed > pages && __builtin_wasm_memory_grow(0, needed - pages) == SIZE_MAX)
        __builtin_trap();
    up__top = (char *)(uintptr_t)end;
    *up__size(block) = size;
    if (old && old != block) memcpy(block, old, size < *up__size(old) ? size : *up__size(old));
    return block;
}

// None of these returns NULL: passing the limit on memory fails the record.
UP__SHARED void *malloc(size_t size) { return up__resize(NULL, size); }
UP__SHARED void *realloc(void *block, size_t size) { return up__resize(block, size); }
UP__SHARED void *calloc(size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size)) __builtin_trap();
    return memset(up__resize(NULL, size), 0, size);
}
UP__SHARED void free(void *block) {
    if (up__is_last(block)) up__top = (char *)block - 16;
}

// ---- Text

// Always ends in a NUL, once anything has been put.
typedef struct {
    char *data;
    size_t size, capacity;
} up__text;

static inline void up__put(up__text *text, const char *data, size_t size) {
    if (size >= text->capacity - text->size)
        text->data = up__resize(text->data, text->capacity = 2 * text->capacity + size + 32);
    memcpy(text->data + text->size, data, size);
    text->data[text->size += size] = 0;
}

static inline void up__puts(up__text *text, const char *data) { up__put(text, data, strlen(data)); }
static inline void up__putc(up__text *text, char byte) { up__put(text, &byte, 1); }

_Noreturn static inline void up__crash(const char *file, unsigned line, const char *cause);

static inline void up__digits(up__text *text, uint64_t number, const char *digits, int least) {
    size_t base = strlen(digits);
    if (number >= base || least > 1) up__digits(text, number / base, digits, least - 1);
    up__putc(text, digits[number % base]);
}

#define UP__DECIMAL "0123456789"

static inline void up__float(up__text *text, double number, int places) {
    if (__builtin_signbit(number)) up__putc(text, '-');
    number = __builtin_fabs(number);
    if (!__builtin_isfinite(number)) {
        up__puts(text, __builtin_isnan(number) ? "nan" : "inf");
        return;
    }
    unsigned exponent = 0;
    for (bool is_large = number >= 1e15; is_large && number >= 10; number /= 10) exponent++;
    uint64_t scale = 1, whole = (uint64_t)number;
    for (int place = 0; place < places; place++) scale *= 10;
    uint64_t fraction = (uint64_t)((number - (double)whole) * (double)scale + 0.5);
    up__digits(text, whole + fraction / scale, UP__DECIMAL, 1);
    if (places) up__putc(text, '.'), up__digits(text, fraction % scale, UP__DECIMAL, places);
    if (exponent) up__putc(text, 'e'), up__digits(text, exponent, UP__DECIMAL, 1);
}

static inline int up__count(const char **format, va_list *arguments) {
    if (**format == '*') return ++*format, va_arg(*arguments, int);
    int count = 0;
    while (**format >= '0' && **format <= '9') count = 10 * count + (*(*format)++ - '0');
    return count;
}

// Puts the conversion whose % is just before `format`, and returns its last character.
static inline const char *up__convert(up__text *text, const char *format, va_list *arguments) {
    bool is_left = *format == '-';
    char filler = *format == '0' ? '0' : ' ';
    format += is_left;
    int width = up__count(&format, arguments), precision = -1, bits = 32;
    if (width < 0) is_left = true, filler = ' ', width = -width;
    if (*format == '.') format++, precision = up__count(&format, arguments);
    for (; *format && memchr("hlztj", *format, 5); format++)
        bits = *format == 'h' ? bits / 2 : *format == 'j' || format[-1] == 'l' ? 64 : 32;
    size_t start = text->size;
    if (*format == '%') {
        up__putc(text, '%');
    } else if (*format == 'c') {
        up__putc(text, (char)va_arg(*arguments, int));
    } else if (*format == 's') {
        const char *string = va_arg(*arguments, const char *);
        if (!string) up__crash(NULL, 0, "%s was given NULL");
        for (size_t at = 0; at < (size_t)precision && string[at]; at++) up__putc(text, string[at]);
    } else if (*format == 'f' && precision <= 18) {
        up__float(text, va_arg(*arguments, double), precision < 0 ? 6 : precision);
    } else if (memchr("diuxX", *format, 5)) {
        uint64_t mask = UINT64_MAX >> (64 - bits);
        uint64_t number = bits == 64 ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned);
        if ((*format == 'd' || *format == 'i') && (number & mask) > mask / 2)
            up__putc(text, '-'), number = -number;
        const char *hex = *format == 'x' ? UP__DECIMAL "abcdef" : UP__DECIMAL "ABCDEF";
        up__digits(text, number & mask, (*format | 32) == 'x' ? hex : UP__DECIMAL, precision);
    } else {
        up__crash(NULL, 0, "a format has an unknown conversion; use %d %i %u %x %X %c %s or %f");
    }
    size_t size = text->size - start, gap = (size_t)width > size ? (size_t)width - size : 0;
    for (size_t count = gap; count; count--) up__putc(text, ' ');
    if (gap && !is_left) {
        char *field = text->data + start;
        if (filler == '0' && *field == '-') field++, size--;
        memmove(field + gap, field, size);
        memset(field, filler, gap);
    }
    return format;
}

static inline char *up_format(const char *format, ...) {
    up__text text = {0};
    up__puts(&text, "");
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++)
        if (*format == '%') format = up__convert(&text, format + 1, &arguments);
        else up__putc(&text, *format);
    va_end(arguments);
    return text.data;
}

// The host takes only UTF-8, so each stray byte becomes a question mark.
static inline char *up__valid(char *text) {
    for (uint8_t *at = (uint8_t *)text; *at; at++) {
        if (*at < 0x80) continue;
        int wanted = *at >= 0xF0 ? 3 : *at >= 0xE0 ? 2 : 1, found = 0;
        uint32_t code = *at & (0x3F >> wanted);
        while (found < wanted && at[found + 1] >> 6 == 2) code = code << 6 | (at[++found] & 0x3F);
        uint32_t least = wanted == 1 ? 0x80 : wanted == 2 ? 0x800 : 0x10000;
        bool is_character = code >= least && code <= 0x10FFFF && code >> 11 != 0xD800 >> 11;
        if (*at >= 0xC0 && *at < 0xF8 && found == wanted && is_character) at += found;
        else *at = '?';
    }
    return text;
}

static inline up_bytes up__line(char *text) {
    for (char *at = text; *at; at++)
        if (*at == '\n') *at = ' ';
    return (up_bytes){(uint8_t *)up__valid(text), strlen(text)};
}

// ---- JSON

static inline const char *up__skip_space(const char *at) {
    while (*at && memchr(" \t\r\n,:", *at, 6)) at++;
    return at;
}

static inline const char *up__skip_value(const char *at) {
    for (size_t depth = 0; *at && (depth || !memchr(" \t\r\n,:}]", *at, 8)); at++) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        if (*at == '"')
            for (at++; *at != '"'; at++)
                if (!*at || (*at == '\\' && !*++at)) up__crash(NULL, 0, "a JSON string has no end");
    }
    return at;
}

static inline uint32_t up__code_unit(const char *digits) {
    uint32_t unit = 0;
    for (int at = 0; at < 4; at++) {
        const char *hex = UP__DECIMAL "abcdef", *digit = memchr(hex, digits[at] | 32, 16);
        if (!digit) up__crash(NULL, 0, "a JSON string has a bad \\u escape");
        unit = unit << 4 | (uint32_t)(digit - hex);
    }
    return unit;
}

static inline char *up__unquote(const char *at) {
    up__text text = {0};
    up__puts(&text, "");
    for (at++; *at != '"'; at++) {
        if (*at != '\\') {
            up__putc(&text, *at);
        } else if (*++at != 'u') {
            const char *letters = "bfnrt", *letter = memchr(letters, *at, 5);
            up__putc(&text, letter ? "\b\f\n\r\t"[letter - letters] : *at);
        } else {
            uint32_t code = up__code_unit(at + 1);
            at += 4;
            if (code >> 10 == 0xD800 >> 10 && at[1] == '\\' && at[2] == 'u' &&
                up__code_unit(at + 3) >> 10 == 0xDC00 >> 10)
                code = 0x10000 + ((code & 0x3FF) << 10 | (up__code_unit(at + 3) & 0x3FF)), at += 6;
            if (!code || code >> 11 == 0xD800 >> 11)
                up__crash(NULL, 0, "up_member cannot return a NUL or half of a surrogate pair");
            int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
            up__putc(&text, (char)("\x00\xC0\xE0\xF0"[more] | code >> 6 * more));
            while (more--) up__putc(&text, (char)(0x80 | (code >> 6 * more & 0x3F)));
        }
    }
    return text.data;
}

static inline const char *up_member(const char *object, const char *name) {
    if (!object || *(object = up__skip_space(object)) != '{') return NULL;
    for (const char *at = up__skip_space(object + 1); *at == '"';) {
        const char *value = up__skip_space(up__skip_value(at)), *end = up__skip_value(value);
        char *found = up__unquote(at);
        bool is_wanted = !strcmp(found, name);
        free(found);
        if (is_wanted)
            return *value == '"' ? up__unquote(value)
                                 : up_format("%.*s", (int)(end - value), value);
        at = up__skip_space(end);
    }
    return NULL;
}

// Puts a comma unless this is the first entry, and then the entry, if there is one.
static inline void up__entry(up__text *json, const char *entry) {
    if (!entry) return;
    if (!memchr("{[", json->data[json->size - 1], 2)) up__putc(json, ',');
    up__puts(json, entry);
}

static inline void up__string_member(up__text *json, const char *name, const char *text) {
    if (!text) return;
    up__entry(json, up_format("\"%s\":\"", name));
    for (; *text; text++)
        if ((uint8_t)*text >= ' ' && *text != '"' && *text != '\\') up__putc(json, *text);
        else up__puts(json, up_format("\\u%04x", *text));
    up__putc(json, '"');
}

static inline void up__describe_step(up__text *json, const up_step *step) {
    up__entry(json, "{");
    if (!step->from_range) up__entry(json, up_format("\"from_version\":%llu", step->from));
    if (step->to) up__entry(json, up_format("\"to_version\":%llu", step->to));
    up__string_member(json, "from_version", step->from_range);
    up__string_member(json, "to_version", step->to_version);
    up__string_member(json, "domain", step->domain);
    up__string_member(json, "summary", step->summary);
    up__string_member(json, "remedy", step->remedy);
    if (step->drops) up__entry(json, "\"drops\":true");
    if (step->context) up__entry(json, "\"context\":true");
    if (step->old_size) up__entry(json, up_format("\"old_size\":%zu", step->old_size));
    if (step->new_size) up__entry(json, up_format("\"new_size\":%zu", step->new_size));
    if (step->example_count) up__entry(json, "\"examples\":[");
    for (size_t index = 0; index < step->example_count; index++) {
        up__entry(json, "{");
        up__string_member(json, "old_hex", step->examples[index].old_hex);
        up__string_member(json, "new_hex", step->examples[index].new_hex);
        up__puts(json, index + 1 < step->example_count ? "}" : "}]");
    }
    up__entry(json, step->more);
    up__putc(json, '}');
}

// ---- A call

UP__SHARED struct {
    up_bytes context;
    const char *parameters;
    // Of up_bytes.
    up__text losses;
    size_t printed_size;
    uintptr_t reply[6];
} up__call;
// The first byte stays a NUL, which tells the host that printed text follows.
UP__SHARED char up__printed[1 + 4000 + 1];
UP__SHARED char up__note[1024];

static inline int up__print(char *text) {
    size_t size = strlen(text), room = sizeof up__printed - 2 - up__call.printed_size;
    size_t fits = size < room ? size : room;
    memcpy(up__printed + 1 + up__call.printed_size, text, fits);
    up__printed[1 + (up__call.printed_size += fits)] = 0;
    free(text);
    return (int)size;
}

static inline up_bytes up__take_printed(void) {
    size_t size = up__call.printed_size;
    if (size) up__valid(up__printed + 1), up__call.printed_size = 0;
    return (up_bytes){(uint8_t *)up__printed, size ? 1 + size : 0};
}

static inline void up__lose(up_bytes line) {
    up__put(&up__call.losses, (const char *)&line, sizeof line);
}

static inline char *up__placed(const char *file, unsigned line, const char *cause) {
    if (!file) return up_format("%s", cause);
    return up_format("%s:%u: %s", strncmp(file, "./", 2) ? file : file + 2, line, cause);
}

static inline up_result up__fail(const char *file, unsigned line, const char *cause) {
    return (up_result){UP_FAILED, up__line(up__placed(file, line, cause))};
}

_Noreturn static inline void up__crash(const char *file, unsigned line, const char *cause) {
    const char *note = up__placed(file, line, cause);
    if (up__call.printed_size) note = up_format("%s; it had printed: %s", note, up__printed + 1);
    size_t size = strlen(note);
    if (size && note[size - 1] == '\n') size--;
    memcpy(up__note, note, size < sizeof up__note ? size : sizeof up__note - 1);
    __builtin_trap();
}

static inline up_result up_replace(const void *data, size_t size) {
    return (up_result){UP_REPLACED, {__builtin_memcpy(up__resize(NULL, size), data, size), size}};
}

static inline const char *up_parameters(void) { return up__call.parameters; }

static inline const char *up__context(const char *file, unsigned line) {
    if (!up__call.context.size)
        up__crash(file, line, "this step has no context; give it `.context = true`");
    return up_format("%.*s", (int)up__call.context.size, (const char *)up__call.context.data);
}

// WebAssembly would let the first two of these pass unseen. The build has the compiler check for
// them, and each check passes its place.
typedef struct {
    const char *file;
    unsigned line;
} up__place;

UP__SHARED void __ubsan_handle_type_mismatch_v1_abort(up__place *at, uintptr_t pointer) {
    (void)pointer, up__crash(at->file, at->line, "a null pointer was followed");
}
UP__SHARED void __ubsan_handle_out_of_bounds_abort(up__place *at, uintptr_t index) {
    (void)index, up__crash(at->file, at->line, "an index is outside its array");
}
UP__SHARED void __ubsan_handle_divrem_overflow_abort(up__place *at, uintptr_t a, uintptr_t b) {
    (void)a, (void)b, up__crash(at->file, at->line, "division by zero");
}

// ---- The contract, by the canonical ABI

#define UP__EXPORT(name) __attribute__((weak, export_name(name)))
#define UP__MIGRATIONS "upcaster:plugin/migrations@1.0.0#"

// Puts a string or a list at this index of the reply.
static inline uintptr_t *up__reply(int index, const void *data, size_t size) {
    up__call.reply[index] = (uintptr_t)data, up__call.reply[index + 1] = size;
    return up__call.reply;
}

static inline uintptr_t *up__reply_failure(up_bytes cause) {
    up__text text = {0};
    up_bytes printed = up__take_printed();
    up__put(&text, (const char *)cause.data, cause.size);
    up__put(&text, (const char *)printed.data, printed.size);
    up__call.reply[0] = 1;
    return up__reply(1, text.data, text.size);
}

UP__EXPORT("cabi_realloc")
void *up__realloc(void *old, size_t old_size, size_t align, size_t size) {
    (void)old_size, (void)align;
    return size ? up__resize(old, size) : up__top;
}

UP__EXPORT("crash-note") uintptr_t *up__crash_note(void) {
    return up__reply(0, up__note, sizeof up__note);
}

UP__EXPORT(UP__MIGRATIONS "describe") uintptr_t *up__describe(void) {
    up__text json = {0};
    up__putc(&json, '{');
    up__string_member(&json, "name", plugin.name);
    up__string_member(&json, "version", plugin.version);
    if (plugin.domains) up__entry(&json, up_format("\"domains\":{%s}", plugin.domains));
    up__entry(&json, "\"compatibility\":{");
    up__entry(&json, plugin.rules);
    up__entry(&json, "\"migration_steps\":[");
    for (size_t index = 0; index < plugin.step_count; index++) {
        const up_step *step = &plugin.steps[index];
        if (!step->run && !(step->more && up_member(up_format("{%s}", step->more), "type")))
            up__crash(NULL, 0, up_format("step %zu has no function; give it `.run`", index + 1));
        up__describe_step(&json, step);
    }
    up__puts(&json, "]}}");
    return up__reply(0, json.data, json.size);
}

UP__EXPORT(UP__MIGRATIONS "prepare") uintptr_t *up__prepare(const char *parameters, size_t size) {
    up__call.parameters = up_format("%.*s", (int)size, parameters);
    up_result result = plugin.prepare ? plugin.prepare() : up_keep();
    if (result.kind == UP_FAILED) return up__reply_failure(result.bytes);
    up__take_printed();
    up__call.losses.size = up__call.reply[0] = 0;
    return up__call.reply;
}

UP__EXPORT(UP__MIGRATIONS "migrate")
uintptr_t *up__migrate(size_t step, const uint8_t *old, size_t size, const uint8_t *context,
                       size_t context_size) {
    up__call.context = (up_bytes){context, context_size};
    up_result result = plugin.steps[step].run((up_bytes){old, size});
    if (result.kind == UP_FAILED) return up__reply_failure(result.bytes);
    if (up__call.printed_size) up__lose(up__take_printed());
    up__call.reply[0] = 0, up__call.reply[1] = result.kind;
    up__reply(2, result.bytes.data, result.bytes.size);
    return up__reply(4, up__call.losses.data, up__call.losses.size / sizeof(up_bytes));
}

#endif
