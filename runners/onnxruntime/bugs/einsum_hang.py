import multiprocessing

import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[2] x) => (float[N] y) {
        y = Einsum<equation = "......">(x)
    }
""")
loader = multiprocessing.get_context("fork").Process(
    target=onnxruntime.InferenceSession, args=[model.SerializeToString()], daemon=True
)
loader.start()
loader.join(5)
print("expected an error, got", "no answer in 5 s" if loader.is_alive() else "an answer")
raise SystemExit(3 if loader.is_alive() else 0)
