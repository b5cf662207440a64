// cc mul_mat_empty_batch.c -lggml -lggml-base -lm
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "CPU", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *x = ggml_new_tensor_3d(ctx, GGML_TYPE_F32, 1, 1, 0);
    // So that there is something to allocate.
    ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1);
    struct ggml_tensor *y = ggml_mul_mat(ctx, x, x);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    ggml_backend_graph_compute(backend, graph);

    printf("expected an empty result, and got it\n");
    return 0;
}
