import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (int64[2] x) => (int64 y) {
        y = ReduceProd<keepdims = 0>(x)
    }
""")
feed = {"x": np.int64([3000000019, 1000000007])}
expected = 3000000019 * 1000000007
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if int(got) == expected else 3)
