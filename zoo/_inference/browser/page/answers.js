export const answerFor=0, decode=0;
