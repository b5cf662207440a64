import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1, 1, 2] x) => (float[1, 1, 1] y) {
        y = MaxPool<kernel_shape = [2]>(x)
    }
""")
feed = {"x": np.float32([[[-np.inf, -np.inf]]])}
expected = [[[-np.inf]]]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
