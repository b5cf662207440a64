// cc argsort_view.c -lggml -lggml-base -lm
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "CPU", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *x = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 2, 2);
    struct ggml_tensor *y = ggml_argsort(ctx, ggml_transpose(ctx, x), GGML_SORT_ORDER_ASC);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    ggml_backend_tensor_set(x, (float[]){2, 3, 1, 4}, 0, ggml_nbytes(x));
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    ggml_backend_graph_compute(backend, graph);

    int32_t expected[] = {1, 0, 0, 1}, got[4];
    ggml_backend_tensor_get(y, got, 0, sizeof got);
    bool is_right = true;
    for (int i = 0; i < 4; i++) {
        printf("expected %d, got %d\n", expected[i], got[i]);
        is_right &= got[i] == expected[i];
    }
    return is_right ? 0 : 3;
}
