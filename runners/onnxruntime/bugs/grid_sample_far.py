import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1, 1, 2, 2] x, float[1, 1, 1, 2] grid) => (float[1, 1, 1, 1] y) {
        y = GridSample<mode = "nearest", padding_mode = "zeros">(x, grid)
    }
""")
feed = {"x": np.ones((1, 1, 2, 2), np.float32), "grid": np.float32([[[[1e30, 1e30]]]])}
expected = [[[[0]]]]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
