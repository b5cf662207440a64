// cc conv_1d_batch.c -lggml -lggml-base -lm
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "CPU", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *x = ggml_new_tensor_3d(ctx, GGML_TYPE_F32, 1, 1, 2);
    struct ggml_tensor *w = ggml_new_tensor_3d(ctx, GGML_TYPE_F16, 1, 1, 2);
    struct ggml_tensor *y = ggml_conv_1d(ctx, w, x, 1, 0, 1);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    ggml_backend_tensor_set(x, (float[]){1, 2}, 0, ggml_nbytes(x));
    ggml_fp16_t weights[] = {ggml_fp32_to_fp16(1), ggml_fp32_to_fp16(10)};
    ggml_backend_tensor_set(w, weights, 0, sizeof weights);
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    ggml_backend_graph_compute(backend, graph);

    float expected[] = {1, 10, 2, 20}, got[4];
    ggml_backend_tensor_get(y, got, 0, sizeof got);
    bool is_right = true;
    for (int i = 0; i < 4; i++) {
        printf("expected %g, got %g\n", expected[i], got[i]);
        is_right &= got[i] == expected[i];
    }
    return is_right ? 0 : 3;
}
