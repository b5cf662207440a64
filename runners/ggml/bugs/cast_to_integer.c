// cc cast_to_integer.c -lggml -lggml-base
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdio.h>

int main(int argc, char **argv) {
    ggml_backend_t backend = ggml_backend_init_by_name(argc > 1 ? argv[1] : "CPU", NULL);
    if (!backend) return 1;
    struct ggml_context *ctx = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    struct ggml_tensor *x = ggml_new_tensor_1d(ctx, GGML_TYPE_BF16, 1);
    struct ggml_tensor *y = ggml_cast(ctx, x, GGML_TYPE_I32);
    if (!ggml_backend_supports_op(backend, y)) return 0;

    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(ctx, backend), 0);
    ggml_backend_tensor_set(x, (ggml_bf16_t[]){ggml_fp32_to_bf16(3)}, 0, ggml_nbytes(x));
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, y);
    ggml_backend_graph_compute(backend, graph);

    int32_t got;
    ggml_backend_tensor_get(y, &got, 0, sizeof got);
    printf("expected 3, got %d\n", got);
    return got == 3 ? 0 : 3;
}
