import numpy as np
import onnx.checker
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1, 1, 2, 1] x, bool[1, 2] mask) => (float[1, 1, 2, 1] y) {
        y = Attention(x, x, x, mask)
    }
""")
feed = {"x": np.float32([[[[1], [2]]]]), "mask": np.array([[True, False]])}
expected = [[[[1], [1]]]]
onnx.checker.check_model(model, full_check=True)
try:
    got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
except Exception as error:
    print("expected", expected, "got", error)
    raise SystemExit(3) from None
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-05, atol=0) else 3)
