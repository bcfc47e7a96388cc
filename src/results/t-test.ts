export interface TTest {
  standard_error: number | null;
  confidence_interval: [number, number] | null;
  p_value: number | null;
}

export const SIGNIFICANCE = 0.05;

/** The chance of a t statistic at least this far from 0, by the series of Abramowitz and Stegun, 26.7.3 and 26.7.4. */
export function twoSidedP(t: number, degrees: number): number {
  const angle = Math.atan(Math.abs(t) / Math.sqrt(degrees));
  const cosineSquared = degrees / (degrees + t * t);
  const isOdd = degrees % 2 === 1;
  let power = Number(isOdd);
  let term = Math.sin(angle) * (isOdd ? (2 / Math.PI) * Math.sqrt(cosineSquared) : 1);
  const next = (): number => {
    const current = term;
    term *= (cosineSquared * (power + 1)) / (power + 2);
    power += 2;
    return current;
  };
  let inside = isOdd ? (2 / Math.PI) * angle : 0;
  while (power < degrees) inside += next();
  if (inside < 0.999) return 1 - inside;
  // The whole series adds up to 1, so a small chance is the rest of it, and loses no digits to a subtraction.
  let outside = 0;
  while (term > outside * Number.EPSILON && term > 1e-300) outside += next();
  return outside;
}

function criticalT(degrees: number): number {
  let [low, high] = [1.9, degrees > 30 ? 2.1 : 13];
  while (high - low > 1e-11) {
    const middle = (low + high) / 2;
    if (twoSidedP(middle, degrees) > SIGNIFICANCE) low = middle;
    else high = middle;
  }
  return low;
}

/** Whether the mean of some differences is 0. `squares` is the sum of their squared distances from it. */
export function tTest(count: number, mean: number, squares: number): TTest {
  if (count < 2) return { standard_error: null, confidence_interval: null, p_value: null };
  const error = Math.sqrt(squares / (count - 1) / count);
  const margin = criticalT(count - 1) * error;
  return {
    standard_error: error,
    confidence_interval: [mean - margin, mean + margin],
    p_value: error > 0 ? twoSidedP(mean / error, count - 1) : Number(mean === 0),
  };
}
