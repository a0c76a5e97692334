"""Words that only say which of an image's two people is meant, in the languages whose function words we know."""

GENDER_WORDS = """
    man men woman women male males female females gentleman gentlemen lady ladies guy guys boy girl mr mrs ms miss sir
    hombre hombres mujer mujeres varón masculino masculina femenino femenina señor señora chico chica
    homme hommes femme femmes masculin féminin féminine monsieur madame
    mann mannes männer frau frauen männlich männliche männlichen weiblich weibliche weiblichen herr dame
    homem homens mulher mulheres feminino feminina senhor senhora
    uomo uomini donna donne maschio maschile femmina femminile signore signora
    mannen vrouw vrouwen mannelijk mannelijke vrouwelijk vrouwelijke
"""
SIDE_WORDS = """
    left right leftmost rightmost side
    izquierda izquierdo derecha derecho lado
    gauche droite droit côté
    links linke linken linker rechts rechte rechten rechter seite
    esquerda esquerdo direita direito
    sinistra sinistro destra destro lato
    kant
"""
