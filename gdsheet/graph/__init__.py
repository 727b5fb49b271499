"""One small immutable expression graph.

From it come numbers (`evaluate`), derivatives (`backpropagate`), spreadsheet formulas and readable maths
(`printing`), and the tracer's inner loop (`source`).
"""
