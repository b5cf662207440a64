import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (bool[1] c, float[1] a, float[1] b) => (float[1] y) {
        y = Where(c, a, b)
    }
""")
feed = {"c": np.array([True]), "a": np.float32([-0.0]), "b": np.float32([1])}
expected = [-0.0]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.signbit(got[0]) else 3)
