import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1, 2] x, float[2] w) => (float[1, 2] y) {
        y = LayerNormalization(x, w, "")
    }
""")
feed = {"x": np.float32([[1, 3]]), "w": np.float32([1, 1])}
expected = [[-1, 1]]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.0001, atol=0) else 3)
