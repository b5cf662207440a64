import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 28]>
    bug (float[2, 2] x, int64[1] axes) => (float[2] y) {
        y = ReduceLogSumExp<keepdims = 0>(x, axes)
    }
""")
feed = {"x": np.full((2, 2), 1000, np.float32), "axes": np.int64([1])}
expected = [1000.6931, 1000.6931]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=1e-06, atol=0) else 3)
