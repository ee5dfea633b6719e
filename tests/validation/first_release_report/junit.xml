<?xml version="1.0" encoding="utf-8"?>
<testsuites name="zoo" tests="1" failures="0" errors="0" skipped="0">
  <testsuite name="m" tests="1" failures="0" errors="0" skipped="0">
    <testcase classname="m" name="onnx fp16: m.onnx">
      <system-out>ONNX Runtime 1.32.0, fp16 arithmetic simulated
gemm2: rms error 2.7e-04 (limit 1e-02)
The source is confident of too little for agreement to decide, so the rms error does.</system-out>
    </testcase>
  </testsuite>
</testsuites>
