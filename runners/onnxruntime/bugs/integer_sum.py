import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (int64[2] x) => (int64 y) {
        y = ReduceSum<keepdims = 0>(x)
    }
""")
feed = {"x": np.int64([2**53, 1])}
expected = 2**53 + 1
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
