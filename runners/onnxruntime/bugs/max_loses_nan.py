import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[2, 2] x, int64[1] axes) => (float[2] y) {
        y = ReduceMax<keepdims = 0>(x, axes)
    }
""")
feed = {"x": np.float32([[np.nan, 1], [1, np.nan]]), "axes": np.int64([1])}
expected = "two equal results"
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got[0], got[1], equal_nan=True) else 3)
