// cc pool_2d_view.c -lggml -lggml-base -lm
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "CPU", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *x = ggml_new_tensor_4d(ctx, GGML_TYPE_F32, 1, 1, 3, 2);
    struct ggml_tensor *two_channels = ggml_view_4d(ctx, x, 1, 1, 2, 2, x->nb[1], x->nb[2], x->nb[3], 0);
    struct ggml_tensor *y = ggml_pool_2d(ctx, two_channels, GGML_OP_POOL_MAX, 1, 1, 1, 1, 0, 0);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    ggml_backend_tensor_set(x, (float[]){1, 2, 3, 4, 5, 6}, 0, ggml_nbytes(x));
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    ggml_backend_graph_compute(backend, graph);

    float expected[] = {1, 2, 4, 5}, got[4];
    ggml_backend_tensor_get(y, got, 0, sizeof got);
    bool is_right = true;
    for (int i = 0; i < 4; i++) {
        printf("expected %g, got %g\n", expected[i], got[i]);
        is_right &= got[i] == expected[i];
    }
    return is_right ? 0 : 3;
}
