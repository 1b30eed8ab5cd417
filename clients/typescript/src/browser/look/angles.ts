// Angles are degrees. Those that the look keeps count on past a full turn, where the server's wrap round.

export const UNSEEN = 0.02; // an angle too small for any eye

export const clamp = (angle: number, limit: number) => Math.max(-limit, Math.min(limit, angle));

export const unwrapped = (angle: number, near: number) => angle + 360 * Math.round((near - angle) / 360);
