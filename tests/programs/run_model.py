"""Runs a float32 .tflite model five times under PyArmNN, with profiling off: run_model.py MODEL"""
import sys

import numpy
import pyarmnn as ann

parser = ann.ITfLiteParser()
network = parser.CreateNetworkFromBinaryFile(sys.argv[1])
runtime = ann.IRuntime(ann.CreationOptions())
optimised, _ = ann.Optimize(network, [ann.BackendId("CpuRef")], runtime.GetDeviceSpec(), ann.OptimizerOptions())
loaded, _ = runtime.LoadNetwork(optimised)

source = parser.GetNetworkInputBindingInfo(0, parser.GetSubgraphInputTensorNames(0)[0])
result = parser.GetNetworkOutputBindingInfo(0, parser.GetSubgraphOutputTensorNames(0)[0])
inputs = ann.make_input_tensors([source], [numpy.zeros(source[1].GetNumElements(), dtype=numpy.float32)])
for _ in range(5):
    runtime.EnqueueWorkload(loaded, inputs, ann.make_output_tensors([result]))
