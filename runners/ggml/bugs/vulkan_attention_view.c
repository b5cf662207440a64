// cc vulkan_attention_view.c -lggml -lggml-base -lm
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "Vulkan0", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *q = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 8, 1);
    struct ggml_tensor *k = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 8, 2);
    struct ggml_tensor *v = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 9, 2);
    struct ggml_tensor *ones = ggml_view_2d(ctx, v, 8, 2, v->nb[1], 0);
    struct ggml_tensor *y = ggml_flash_attn_ext(ctx, q, k, ones, NULL, 1, 0, 0);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    ggml_backend_tensor_set(v, (float[]){1, 1, 1, 1, 1, 1, 1, 1, 99, 1, 1, 1, 1, 1, 1, 1, 1, 99}, 0, ggml_nbytes(v));
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    ggml_backend_graph_compute(backend, graph);

    float expected[] = {1}, got[1];
    ggml_backend_tensor_get(y, got, 0, sizeof got);
    bool is_right = true;
    for (int i = 0; i < 1; i++) {
        printf("expected %g, got %g\n", expected[i], got[i]);
        is_right &= fabsf(got[i] / expected[i] - 1) < 1e-2;
    }
    return is_right ? 0 : 3;
}
