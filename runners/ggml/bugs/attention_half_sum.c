// cc attention_half_sum.c -lggml -lggml-base -lggml-cpu -lm
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <math.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "CPU", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *q = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 1, 1);
    struct ggml_tensor *k = ggml_new_tensor_2d(ctx, GGML_TYPE_F16, 1, 4096);
    struct ggml_tensor *v = ggml_new_tensor_2d(ctx, GGML_TYPE_F16, 1, 4096);
    struct ggml_tensor *y = ggml_flash_attn_ext(ctx, q, k, v, NULL, 1, 0, 0);
    ggml_flash_attn_ext_set_prec(y, GGML_PREC_F32);
    // More threads would each sum a part of the keys.
    ggml_backend_cpu_set_n_threads(backend, 1);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    ggml_fp16_t ones[4096];
    for (int i = 0; i < 4096; i++) ones[i] = ggml_fp32_to_fp16(1);
    ggml_backend_tensor_set(v, ones, 0, sizeof ones);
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
