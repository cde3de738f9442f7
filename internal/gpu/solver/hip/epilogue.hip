// Epilogue mirrors conv.Epilogue. Without an activation the slope is 1.
template <typename T>
struct Epilogue {
  const T* bias;
  double slope;

  DEVICE T biasOf(int64 channel) const { return bias ? bias[channel] : T(0); }
  DEVICE T activate(T sum) const { return sum < T(0) ? sum * T(slope) : sum; }
};
