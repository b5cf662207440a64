// A whole runner in C, with no library: exp, neg and relu in f32. It follows docs/protocol.md.
//
//     cc -O2 runner.c -lm -o runner && twinsor verify --exec ./runner

#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A JSON value is a pointer to its first character in the line, or NULL if it is absent.
typedef const char *Json;

static Json trim(Json at) { return at + strspn(at, " \t\r\n,:"); }

static Json end(Json at) {
    if (*at == '"') {
        for (at++; *at != '"'; at++) at += *at == '\\';
        return at + 1;
    }
    if (*at != '{' && *at != '[') return at + strcspn(at, ",]}");
    for (at = trim(at + 1); *at != '}' && *at != ']';) at = trim(end(at));
    return at + 1;
}

static Json item(Json at) { return strchr("]}", *trim(at)) ? NULL : trim(at); }
static Json first(Json list) { return list && strchr("[{", *list) ? item(list + 1) : NULL; }
static Json next(Json at) { return item(end(at)); }
static size_t number(Json at) { return at ? strtoull(at, NULL, 10) : 0; }

static int is(Json at, const char *text) {
    size_t length = strlen(text);
    return at && *at == '"' && !strncmp(at + 1, text, length) && at[length + 1] == '"';
}

static Json field(Json object, const char *name) {
    for (Json key = first(object); key; key = next(next(key)))
        if (is(key, name)) return next(key);
    return NULL;
}

#define EACH(at, list) for (Json at = first(list); at; at = next(at))
// The two arguments that "%.*s" takes to print a value.
#define TEXT(at) (int)(end(at) - (at)), (at)

// Row-major, since this backend has no strides.
typedef struct Tensor {
    Json name, shape;
    size_t count;
    struct Tensor *earlier;
    float values[];
} Tensor;

static Tensor *tensors;
static FILE *replies;

static Tensor *create(Json name, Json shape) {
    size_t count = 1;
    EACH(length, shape) count *= number(length);
    Tensor *made = malloc(sizeof *made + count * sizeof(float));
    if (!made) abort();
    *made = (Tensor){name, shape, count, tensors};
    return tensors = made;
}

static Tensor *find(Json name) {
    Tensor *found = name ? tensors : NULL;
    while (found && strncmp(found->name, name, end(name) - name)) found = found->earlier;
    return found;
}

// Copies the elements of a view from one axis on. Returns where the next ones go.
static float *gather(float *to, const char *from, Json length, Json stride) {
    if (!length) return (float *)memcpy(to, from, sizeof *to) + 1;
    size_t count = number(length), step = number(stride) * sizeof *to;
    for (size_t i = 0; i < count; i++) to = gather(to, from + i * step, next(length), next(stride));
    return to;
}

static float neg(float x) { return -x; }
static float relu(float x) { return x < 0 ? 0 : x; }

// Returns why the request is declined, or NULL once its tensors are computed.
static const char *run(Json request, const char *payload) {
    if (!is(field(request, "kind"), "ops")) return "no such kind of request";
    EACH(input, field(request, "inputs")) {
        if (!is(field(input, "dtype"), "f32")) return "only f32";
        Tensor *x = create(field(input, "name"), field(input, "shape"));
        size_t offset = number(field(input, "offset")) * sizeof(float);
        if (x->count) gather(x->values, payload + offset, first(x->shape), first(field(input, "strides")));
        payload += number(field(input, "bytes"));
    }
    EACH(step, field(request, "steps")) {
        Json op = field(step, "op");
        float (*kernel)(float) = is(op, "exp") ? expf : is(op, "neg") ? neg : is(op, "relu") ? relu : NULL;
        if (!kernel) return "no such op";
        // These overloads have no other argument. One that has must heed it, unless `defaults` lists it.
        if (!is(field(step, "overload"), "default")) return "no such overload";
        Tensor *x = find(field(field(field(step, "args"), "self"), "tensor"));
        if (!x) return "no such form of argument";
        Tensor *y = create(first(field(step, "results")), x->shape);
        for (size_t i = 0; i < x->count; i++) y->values[i] = kernel(x->values[i]);
    }
    return NULL;
}

static void answer(Json outputs) {
    size_t payload = 0;
    const char *comma = "";
    fputs("\"status\":\"ok\",\"outputs\":[", replies);
    EACH(name, outputs) {
        Tensor *y = find(name);
        if (!y) continue;
        fprintf(replies, "%s{\"name\":%.*s,\"dtype\":\"f32\",\"shape\":%.*s,\"bytes\":%zu}", comma,
                TEXT(name), TEXT(y->shape), y->count * sizeof(float));
        payload += y->count * sizeof(float);
        comma = ",";
    }
    fprintf(replies, "],\"payload\":%zu,\"omitted\":[", payload);
    comma = "";
    EACH(name, outputs) {
        if (find(name)) continue;
        fprintf(replies, "%s{\"name\":%.*s,\"reason\":\"no autograd\"}", comma, TEXT(name));
        comma = ",";
    }
    fputs("]}\n", replies);
    EACH(name, outputs) {
        Tensor *y = find(name);
        if (y) fwrite(y->values, sizeof(float), y->count, replies);
    }
}

int main(void) {
    // From here on, a stray printf goes to stderr.
    replies = fdopen(dup(1), "wb");
    dup2(2, 1);
    const char *device = getenv("TWINSOR_DEVICE");
    fputs("{\"protocol\":1,\"name\":\"c\",", replies);
    if (device && atoi(device) != 0) return fputs("\"unavailable\":\"no such device\"}\n", replies) < 0;
    fputs("\"device\":\"cpu\",\"ops\":[\"exp\",\"neg\",\"relu\"],\"dtypes\":[\"f32\"]}\n", replies);

    char *line = NULL;
    for (size_t room = 0; fflush(replies) == 0 && getline(&line, &room, stdin) > 0;) {
        size_t bytes = number(field(line, "payload"));
        char *payload = malloc(bytes + 1);
        if (!payload || fread(payload, 1, bytes, stdin) != bytes) return 1;
        const char *lacking = run(line, payload);
        fprintf(replies, "{\"id\":%zu,", number(field(line, "id")));
        if (lacking) fprintf(replies, "\"status\":\"unsupported\",\"message\":\"%s\"}\n", lacking);
        else answer(field(line, "outputs"));
        for (Tensor *last; (last = tensors); free(last)) tensors = last->earlier;
        free(payload);
    }
    free(line);
    return 0;
}
