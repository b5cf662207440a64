import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float x) => (int64[M, N] y) {
        y = NonZero(x)
    }
""")
feed = {"x": np.array(1, np.float32)}
expected = np.zeros((0, 1))
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
