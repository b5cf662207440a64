// cc argsort_nan.c -lggml -lggml-base -lm
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "CPU", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *x = ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 4);
    struct ggml_tensor *y = ggml_argsort(ctx, x, GGML_SORT_ORDER_ASC);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    ggml_backend_tensor_set(x, (float[]){3, NAN, 1, 2}, 0, ggml_nbytes(x));
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    ggml_backend_graph_compute(backend, graph);

    int32_t got[4], place[4];
    ggml_backend_tensor_get(y, got, 0, sizeof got);
    printf("expected 2 3 0 in order, with 1 anywhere, got %d %d %d %d\n", got[0], got[1], got[2], got[3]);
    for (int i = 0; i < 4; i++) place[got[i]] = i;
    return place[2] < place[3] && place[3] < place[0] ? 0 : 3;
}
